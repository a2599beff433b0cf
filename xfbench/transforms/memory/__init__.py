"""Steps that stage values in temporaries, and that place and lay out arrays."""
