"""Guessing which instances of two kernels correspond. The core checks every guess."""
