"""Steps that fuse the stages of a pipeline."""
