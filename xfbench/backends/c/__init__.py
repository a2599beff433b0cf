"""The C back end: C11 with OpenMP."""
