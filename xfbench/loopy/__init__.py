"""The loopy-compatible door."""
