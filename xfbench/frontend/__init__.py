"""Text and einsum to kernel."""
