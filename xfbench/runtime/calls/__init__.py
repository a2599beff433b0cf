"""Calling a kernel with the user's arrays."""
