"""From OpenCL C and CUDA to a kernel. docs/kernels-in-opencl.md says what is read."""
