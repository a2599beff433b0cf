"""Launches, barriers, loops and OpenCL text."""
