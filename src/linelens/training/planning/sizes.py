"""The size at which a network sees the images."""

SHORTEST_SIDE = 48
CELL = 16


def shrunk(crop_hw: tuple[int, int], reduction: int, max_pixels: int) -> tuple[int, int]:
    """Shrink a size by at least `reduction` and to at most `max_pixels`, by halving, which is the cheap resize."""
    (height, width), factor = crop_hw, 1
    while (factor < reduction or height * width > max_pixels) and min(height, width) >= 2 * SHORTEST_SIDE:
        height, width, factor = -(-height // 2), -(-width // 2), 2 * factor
    return max(height, 16), max(width, 16)


def enlarged(size_hw: tuple[int, int], min_pixels: int) -> tuple[int, int]:
    """Double a size until it has at least `min_pixels`."""
    height, width = size_hw
    return size_hw if height * width >= min_pixels else enlarged((2 * height, 2 * width), min_pixels)


def scale_within(crop_hw: tuple[int, int], min_pixels: int, max_pixels: int) -> float:
    """The factor nearest to 1 that brings a size within these numbers of pixels."""
    pixels = crop_hw[0] * crop_hw[1]
    return round((min(max(pixels, min_pixels), max_pixels) / pixels) ** 0.5, 4)


def in_whole_cells(crop_hw: tuple[int, int], scale: float) -> tuple[int, int]:
    height, width = (CELL * max(2, round(side * scale / CELL)) for side in crop_hw)
    return height, width
