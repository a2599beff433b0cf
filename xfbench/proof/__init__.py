"""Verdicts and witnesses. It trusts no transformation."""
