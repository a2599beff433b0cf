"""The immutable kernel: expressions, statements, arrays, loop tree and history."""
