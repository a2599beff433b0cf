"""Steps that reshape reductions, and turn them into statements."""
