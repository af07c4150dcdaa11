"""Scoring predictions. Nothing here imports torch."""
