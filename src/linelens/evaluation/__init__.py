"""Metrics and reports. Headline figures come from exported files."""
