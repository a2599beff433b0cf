"""Devices, and running code on them in a worker."""
