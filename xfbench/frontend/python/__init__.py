"""From a Python function to a kernel. docs/python.md says what is read.

The function is followed symbolically, with `values.Value`s in place of numbers and arrays.
"""
