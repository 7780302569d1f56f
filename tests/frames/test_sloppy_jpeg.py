"""JPEGs as cameras write them are read exactly, and damage is still a fault."""

import io
import re

import cv2
import numpy as np
import pytest
from PIL import Image

from linelens.frames.sources import read_still

RNG = np.random.default_rng(0)
SCENE = cv2.resize(RNG.integers(0, 256, (30, 40, 3), np.uint8), (203, 150))
LAYOUTS = {
    "grey": ("L", {}),
    "colour": ("RGB", {}),
    "restarts by row": ("RGB", {"subsampling": 1, "restart_marker_rows": 1}),
    "restarts within rows": ("L", {"restart_marker_blocks": 17, "optimize": True}),
    "progressive": ("RGB", {"progressive": True}),
    "CMYK": ("CMYK", {}),
}


def jpeg(layout, scene=SCENE):
    mode, options = LAYOUTS[layout]
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(scene).convert(mode).save(buffer := io.BytesIO(), "jpeg", quality=90, exif=exif, **options)
    return buffer.getvalue()


def start_of(data):
    scan = data.index(b"\xff\xda")
    return scan + 2 + int.from_bytes(data[scan + 2 : scan + 4])


def padded(data, filler=lambda: bytes(RNG.integers(9, 40)), markers=b"\xd0-\xd9"):
    at = start_of(data)
    return data[:at] + re.sub(b"\xff[" + markers + b"]", lambda marker: filler() + marker[0], data[at:])


QUIRKS = {
    "zeros before markers": padded,
    "spaces before markers": lambda data: padded(data, lambda: b" " * 20),
    "zeros and fill bytes": lambda data: padded(data, lambda: b"\xff\0" * 9 + b"\xff\xff"),
    "litter before restarts": lambda data: padded(data, lambda: bytes(RNG.integers(1, 255, 5).tolist()), b"\xd0-\xd7"),
    "stray bytes in the header": lambda data: data.replace(b"\xff\xdb", b"\0ab\xff\xdb", 1),
    "an unknown JFIF version": lambda data: data.replace(b"JFIF\0\1", b"JFIF\0\0", 1),
    "an empty note": lambda data: data[:2] + b"\xff\xe5\0\0" + data[2:],
    "a broken colour profile": lambda data: data[:2] + b"\xff\xe2\0\x12ICC_PROFILE\0\5\1ab" + data[2:],
    "bytes after the end": lambda data: padded(data) + b"frame 17\xff\xda",
}
BASELINE_QUIRKS = {
    "a scan header left at zero": lambda data: data[: start_of(data) - 3] + bytes(3) + data[start_of(data) :],
    "no end marker": lambda data: data[:-2],
    "zeros for an end marker": lambda data: data[:-2] + bytes(500),
}
DAMAGE = {
    "cut": lambda data, at: data[:at],
    "cut and closed": lambda data, at: data[:at] + b"\xff\xd9",
    "never filled": lambda data, at: data[:at] + bytes(len(data) - at - 2) + b"\xff\xd9",
    "a block zeroed": lambda data, at: data[:at] + bytes(512) + data[at + 512 :],
    "a block lost": lambda data, at: data[:at] + data[at + 512 :],
    "a block twice": lambda data, at: data[: at + 512] + data[at:],
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_quirks_change_no_pixel(layout):
    for scene in (SCENE, SCENE[:, :, :1].repeat(3, axis=2)):  # a grey scene's coded pixels often end in zeros
        data = jpeg(layout, scene)
        right = read_still(data, grey=False).pixels
        for name, quirk in (QUIRKS | ({} if layout == "progressive" else BASELINE_QUIRKS)).items():
            frame = read_still(quirk(data), grey=False)
            assert (name, frame.fault) == (name, "")
            assert np.array_equal(frame.pixels, right), name


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("damage", DAMAGE)
def test_damage_is_a_fault_with_or_without_padding(layout, damage):
    for data in (jpeg(layout), padded(jpeg(layout))):
        for at in np.linspace(start_of(data) + 50, len(data) - 600, 12).astype(int):
            assert "damaged" in read_still(DAMAGE[damage](data, at), grey=True).fault


def test_a_progressive_file_that_ends_between_scans_is_a_fault():
    data = jpeg("progressive")
    assert read_still(data[: data.rindex(b"\xff\xc4")], grey=True).fault


def test_motion_jpeg_frames_may_leave_out_the_standard_tables():
    data = jpeg("restarts by row")
    bare = data[: data.index(b"\xff\xc4")] + data[data.index(b"\xff\xdd") :]
    assert np.array_equal(read_still(padded(bare), grey=True).pixels, read_still(data, grey=True).pixels)


def test_exif_that_cannot_be_read_is_ignored():
    data = jpeg("colour").replace(b"Exif\0\0MM", b"Exif\0\0XX")
    assert read_still(data, grey=True).pixels.shape == SCENE.shape[:2]
