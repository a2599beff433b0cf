"""Steps that reshape, reorder and tag loops."""
