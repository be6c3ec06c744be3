"""A tensor compiler made of values."""
