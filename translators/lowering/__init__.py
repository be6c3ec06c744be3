"""Program-to-Program passes that spell out what a code generator would otherwise have to work out.

The output of every pass still prints, verifies and runs on the "numpy" backend.
"""
