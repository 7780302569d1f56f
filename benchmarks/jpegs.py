"""How many sound JPEGs with a camera's quirks are read exactly, and how many damaged ones are faults.

python benchmarks/jpegs.py FOLDER... [--images 200]
Each picture is encoded again in one of several layouts, and then given each quirk and each damage. "Strict" is libjpeg
stopping at its first warning, and "lenient" is OpenCV. Damage that changes no pixel is left out.
"""

import argparse
import io
import os
import re
from collections import Counter, defaultdict
from pathlib import Path

import cv2
import numpy as np
import simplejpeg
from PIL import Image

from linelens.frames.sources import find_files, read_still

LAYOUTS = [
    ("L", {"quality": 90}),
    ("RGB", {"quality": 75, "subsampling": 2}),
    ("RGB", {"quality": 92, "subsampling": 1, "restart_marker_rows": 1}),
    ("L", {"quality": 80, "restart_marker_blocks": 50}),
    ("RGB", {"quality": 85, "subsampling": 0, "optimize": True}),
]


def coded_start(jpeg):
    scan = jpeg.index(b"\xff\xda")
    return scan + 2 + int.from_bytes(jpeg[scan + 2 : scan + 4])


def before_markers(jpeg, markers, filler):
    start = coded_start(jpeg)
    return jpeg[:start] + re.sub(b"\xff[" + markers + b"]", lambda marker: filler() + marker[0], jpeg[start:])


def quirks(jpeg, random):
    start, tables = coded_start(jpeg), jpeg.index(b"\xff\xdb")
    yield "zeros before every marker", before_markers(jpeg, b"\xd0-\xd9", lambda: bytes(random.integers(1, 33)))
    yield "another byte repeated before the end", jpeg[:-2] + b"\x55" * random.integers(2, 300) + jpeg[-2:]
    if b"\xff\xd3" in jpeg[start:]:
        litter = lambda: bytes(random.integers(255, size=random.integers(4)).tolist())  # noqa: E731
        yield "up to 3 random bytes before each restart", before_markers(jpeg, b"\xd0-\xd7", litter)
    yield "stray bytes in the header", jpeg[:tables] + b"\0\1\2" + jpeg[tables:]
    yield "a scan header left at zero", jpeg[: start - 3] + bytes(3) + jpeg[start:]
    yield "an unknown JFIF version", jpeg[:11] + b"\0\0" + jpeg[13:]
    yield "no end marker", jpeg[:-2]


def damages(jpeg, random):
    at = int(random.integers(coded_start(jpeg), len(jpeg) - 40))
    length = min(512, len(jpeg) - 2 - at)
    yield "cut short", jpeg[:at]
    yield "cut short, then an end marker", jpeg[:at] + jpeg[-2:]
    yield "zeros from some place to the end marker", jpeg[:at] + bytes(len(jpeg) - 2 - at) + jpeg[-2:]
    yield "512 bytes zeroed", jpeg[:at] + bytes(length) + jpeg[at + length :]
    yield "512 bytes random", jpeg[:at] + random.bytes(length) + jpeg[at + length :]
    yield "512 bytes lost", jpeg[:at] + jpeg[at + length :]
    yield "one bit flipped", jpeg[:at] + bytes([jpeg[at] ^ 1 << random.integers(8)]) + jpeg[at + 1 :]


def strict(jpeg):
    try:
        return simplejpeg.decode_jpeg(jpeg, "GRAY")[:, :, 0]
    except ValueError:
        return None


DECODERS = {
    "linelens": lambda jpeg: read_still(jpeg, grey=True).pixels,
    "strict": strict,
    "lenient": lambda jpeg: cv2.imdecode(np.frombuffer(jpeg, np.uint8), cv2.IMREAD_GRAYSCALE),
}


def count(files):
    random, sound, damaged = np.random.default_rng(0), defaultdict(Counter), defaultdict(Counter)
    for number, file in enumerate(files):
        mode, options = LAYOUTS[number % len(LAYOUTS)]
        Image.open(file).convert(mode).save(buffer := io.BytesIO(), "JPEG", **options)
        jpeg = buffer.getvalue()
        right, variants = strict(jpeg), dict(quirks(jpeg, random))
        for kind, variant in variants.items():
            exact = [name for name, decode in DECODERS.items() if np.array_equal(decode(variant), right)]
            sound[kind].update(["files", *exact])
        for source, base in (("", jpeg), (", in a padded file", variants["zeros before every marker"])):
            for kind, variant in damages(base, random):
                found = {name: decode(variant) for name, decode in DECODERS.items()}
                if not np.array_equal(found["lenient"], right):
                    damaged[kind + source].update(["files", *(name for name in found if found[name] is None)])
    return {"Sound, and read exactly": sound, "Damaged, and refused": damaged}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folders", type=Path, nargs="+")
    parser.add_argument("--images", type=int, default=200, help="from each folder")
    args = parser.parse_args()
    files = []
    for folder in args.folders:
        found = list(find_files([folder]))
        files += found[:: max(1, len(found) // args.images)][: args.images]
    terminal = os.dup(2)
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)  # OpenCV's libjpeg prints each warning
    try:
        tables = count(files)
    finally:
        os.dup2(terminal, 2)
    for title, table in tables.items():
        print(f"\n| {title} | Files | {' | '.join(DECODERS)} |\n|---|---:|---:|---:|---:|")
        for kind, counts in table.items():
            shares = " | ".join(f"{counts[name] / counts['files']:.1%}" for name in DECODERS)
            print(f"| {kind} | {counts['files']} | {shares} |")


if __name__ == "__main__":
    main()
