"""Checking a kernel on a device against the reference.

- Sizes. A case that would take the interpreter more than a second or two is cut down. Sizes that
  the user gives are cut down only past some twenty seconds, and never with a function as reference.
- Data. Each size runs on fractions, and on small whole numbers that make sums and products exact.
  The family is the one that keeps the results finite and well conditioned. Indices are in range,
  with repeats, and row pointers are sorted.
- Extreme values. One set of sizes gets them, but not in the user's inputs or in complex data, nor
  against a function. Results that a device may choose are not compared, such as a sum that could
  overflow in another order.
- Tolerance. The interpreter bounds the rounding error of every value, from its type, the length of
  its sums and the accuracy that OpenCL asks of each function. In a long recurrence, or after a
  comparison of rounded values, such a bound says little. There it runs twice more with its rounding
  errors stirred up, and the tolerance comes from how far the results move. Elements that change
  outright are not compared, and a note counts them. NaN equals NaN, and an infinity itself.
"""
