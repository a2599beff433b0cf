"""Schedule families and search."""
