"""Devices, the reference interpreter, checks and timing."""
