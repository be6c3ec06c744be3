"""From NumPy functions and from loop text to a Program."""
