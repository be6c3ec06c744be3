"""Rewrites that tidy statements and arithmetic."""
