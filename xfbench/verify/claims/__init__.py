"""Guessing which instances of two kernels correspond. The core checks every guess.

Both kernels are walked backwards from the elements of their outputs, through exact dataflow and the
terms of sums. Where two statements meet, one is taken to stand for the other. A term is told from
the others by the elements that it reads, or else by its distance from a bound. A recurrence is
followed for a few rounds, and its pairs of instances are extended to their affine hull.
"""
