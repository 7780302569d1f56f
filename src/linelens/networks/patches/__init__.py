"""The patch model: every patch of an image is judged on pretrained features."""
