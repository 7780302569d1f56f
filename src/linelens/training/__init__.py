"""Settings, recipes, the training loop, calibration and export."""
