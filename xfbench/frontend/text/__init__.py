"""The kernel language: from its text to statements."""
