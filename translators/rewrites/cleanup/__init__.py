"""Rewrites that tidy a program and take no arguments."""
