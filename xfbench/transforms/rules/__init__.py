"""Steps that make and remove substitution rules."""
