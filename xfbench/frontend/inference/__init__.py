"""What all front ends leave to inference: sizes, shapes, inputs and types."""
