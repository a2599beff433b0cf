"""Checking a kernel on a device against the reference."""
