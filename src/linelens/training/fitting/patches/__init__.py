"""Fits the patch model: a memory of good patches, heads on cached features, and a branch tuned on crops."""
