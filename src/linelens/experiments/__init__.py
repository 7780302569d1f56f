"""Comparisons, sweeps, classical baselines and the automatic choice of model."""
