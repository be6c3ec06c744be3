"""Rewrites that choose where a tensor is kept, and how it is laid out."""
