"""Training: settings, planning, fitting, the choice of a model, and calibration."""
