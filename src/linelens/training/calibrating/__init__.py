"""From fitted networks to a model file whose thresholds and figures hold."""
