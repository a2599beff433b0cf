"""The workbench: a plain state object, and a thin widget over it."""
