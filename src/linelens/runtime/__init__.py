"""The model file, its card, verdicts and results. Nothing here needs PyTorch."""
