"""Saving a model, loading it, and using it."""
