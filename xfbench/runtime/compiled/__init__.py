"""`compile`: a kernel as a function on the arrays of NumPy, pyopencl, PyTorch or CuPy."""
