"""Recipes and exports."""
