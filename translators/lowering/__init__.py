"""Program-to-Program passes that leave a code generator nothing to decide."""
