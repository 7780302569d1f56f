"""One small file per verb: parse, call, format. Heavy imports wait until a verb runs."""
