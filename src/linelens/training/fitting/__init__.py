"""Fits networks: the loop, its batches, and the trial of a candidate on held-out groups."""
