"""A hot folder: a folder that a camera writes its pictures into."""
