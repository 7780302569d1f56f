"""The HTTP side of the monitor: the API, the page and their guard."""
