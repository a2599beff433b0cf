"""Printing the emitted tree as OpenCL C."""
