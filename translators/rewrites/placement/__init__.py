"""Rewrites that choose where a tensor is computed."""
