"""Sources that yield frames, the one decoder, and the one crop-and-resize."""
