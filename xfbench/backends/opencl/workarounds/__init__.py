"""Passes that keep drivers from miscompiling right code. They only add hints."""
