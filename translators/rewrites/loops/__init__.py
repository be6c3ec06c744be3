"""Rewrites that reshape loops, or say how they run."""
