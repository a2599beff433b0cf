"""Processes that can be killed, for work that may crash or take long."""
