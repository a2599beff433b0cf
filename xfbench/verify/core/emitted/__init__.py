"""The audit of the emitted code against the lowered program."""
