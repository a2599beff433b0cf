"""Timing a kernel on a device."""
