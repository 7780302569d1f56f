"""Comparisons, sweeps and classical baselines."""
