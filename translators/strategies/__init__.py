"""Ways to combine rewrites, to write new ones, and to store a schedule."""
