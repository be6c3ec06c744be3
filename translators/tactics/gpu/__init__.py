"""The tactics that only a GPU needs."""
