"""Pure functions from a kernel or result to a picture."""
