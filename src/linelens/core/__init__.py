"""Targets, errors and small helpers that every package may import."""
