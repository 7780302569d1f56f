"""Boxes, polygons and tags, as labelling tools export them. A format is a reader that yields `ImageAnnotation`s."""
