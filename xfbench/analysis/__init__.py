"""Accesses, dependences, footprints, variance, strides and counts."""
