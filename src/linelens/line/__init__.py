"""The line monitor: cameras in, PLC verdicts out, a history and a live page."""
