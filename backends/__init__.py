"""All that touches memory, threads, LLVM or a device."""
