"""Defect masks that lie beside their images or in a masks/ folder: telling them apart, and pairing them."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from linelens.core.errors import DataError
from linelens.core.layout import counted
from linelens.data.dataset import Caution
from linelens.data.layout import may_hold_places, trail_of
from linelens.data.listing import Item, some
from linelens.frames.files import JPEG_SUFFIXES, entries, suffix_of, walk
from linelens.frames.sources import read_still
from linelens.frames.view import same_shape

_MASK_FOLDERS = {"masks", "ground_truth", "groundtruth", "segmentationclass", "segmentationobject"}
"""These hold masks for certain."""
_SAMPLES = 5
_MARK = re.compile(r"[_. -](?:mask|label|gt|seg)$|^mask[_-]", re.IGNORECASE)


def separate_masks(files: Sequence[Path], root: Path) -> tuple[list[Path], list[Path]]:
    """Images, and masks: files in a masks/ folder, `x_mask.png` beside an `x`, and a drawn `x.png` beside `x.jpg`."""
    depth = len(root.parts)
    stems = {(file.parts[:-1], file.stem.casefold()) for file in files}
    photos = {(file.parts[:-1], file.stem): file for file in files if file.suffix.lower() in JPEG_SUFFIXES}
    folders = _mask_folders(files, depth)
    images: list[Path] = []
    masks: list[Path] = []
    for file in files:
        bare, marked = _MARK.subn("", file.stem.casefold())
        beside = marked and (file.parts[:-1], bare) in stems
        in_folder = any(name.casefold() in folders for name in file.parts[depth:-1])
        twin = photos.get((file.parts[:-1], file.stem)) if file.suffix.lower() in (".png", ".bmp") else None
        is_mask = beside or in_folder or (twin and _flat_share(file) > 0.9 and _flat_share(twin) < 0.5)
        (masks if is_mask else images).append(file)
    return images, masks


def _mask_folders(files: Sequence[Path], depth: int) -> set[str]:
    """The names of the folders of masks. `mask` or `label` may be a defect, so its files must also look the part."""
    members = defaultdict(list)
    for file in files:
        members[next((name.casefold() for name in file.parts[depth:-1] if may_hold_places(name)), "")].append(file)
    others = members.pop("", [])
    stems = {file.stem.casefold() for file in others}
    return _MASK_FOLDERS | {
        name
        for name, inside in members.items()
        if name not in _MASK_FOLDERS
        and others
        and _look_drawn(inside)
        and (2 * sum(_bare(file) in stems for file in inside) > len(inside) or not _look_drawn(others, 0.5))
    }


def _look_drawn(files: Sequence[Path], share: float = 0.9) -> bool:
    return bool(np.median([_flat_share(file) for file in files[:: len(files) // _SAMPLES + 1]]) > share)


def _bare(mask: Path) -> str:
    return _MARK.sub("", mask.stem.casefold())


def _flat_share(file: Path) -> float:
    """The share of a picture that is black, or of its brightest level."""
    pixels = read_still(file, grey=True).pixels
    return 0.0 if pixels is None else float(np.mean((pixels == 0) | (pixels == pixels.max())))


def masks_near(items: Sequence[Item], root: Path) -> list[Path]:
    """The masks beside a table's images, or in masks/ folders between them and the table."""
    listed = {item.path for item in items}
    homes = defaultdict(list)
    for path in sorted(listed):
        homes[path.parent].append(path)
    above = {folder for home in homes for folder in home.parents if folder.is_relative_to(root)}
    masks: list[Path] = []
    for folder in sorted(homes.keys() | above):
        found = entries(folder)
        masks += separate_masks([folder / name for name, is_dir in found if not is_dir], folder)[1]
        for name, is_dir in found:
            if is_dir and may_hold_places(name) and not any(home.is_relative_to(folder / name) for home in homes):
                inside = list(walk(folder / name))
                photos = [path for home, paths in homes.items() if home.is_relative_to(folder) for path in paths]
                if name.casefold() in _mask_folders([*inside, *photos], len(folder.parts)):
                    masks += inside
    return [mask for mask in dict.fromkeys(masks) if mask not in listed]


def attach_masks(items: Sequence[Item], masks: Sequence[Path], root: Path, notes: list[str]) -> None:
    """Give each image the mask of its name whose folders mirror its own. A mask that fits several is left out."""
    if not masks:
        return
    by_place = defaultdict(list)
    for mask in masks:
        if "segmentationobject" not in map(str.casefold, mask.parts):  # VOC's second copy
            by_place[_trail(mask, root), _bare(mask)].append(mask)
    claims = []
    for item in items:
        trail, stem = _trail(item.path, root), item.path.stem.casefold()
        # The mask's folders may leave out the image's first ones (its split) or last ones (its class).
        trails = [part for cut in range(len(trail) + 1) for part in (trail[cut:], trail[: len(trail) - cut])]
        fitting = next((by_place[part, stem] for part in trails if (part, stem) in by_place), [])
        if len(fitting) == 1:
            claims.append((item, fitting[0]))
    owners = Counter(mask for _, mask in {(item.path, mask) for item, mask in claims})
    for item, mask in claims:
        if owners[mask] == 1:
            item.mask = mask
    if unused := [mask.name for fitting in by_place.values() for mask in fitting if owners[mask] != 1]:
        notes.append(Caution(f"Left out {counted(len(unused), 'mask')} without exactly one image: {some(unused)}."))


def _trail(file: Path, root: Path) -> tuple[str, ...]:
    folders = file.parts[len(root.parts) if file.is_relative_to(root) else 0 : -1]
    return tuple(name for name in trail_of(folders) if not may_hold_places(name))


def misfit(mask_hw: Sequence[int], image_hw: Sequence[int]) -> str:
    """Why a mask is not of its image; empty if it has the same shape, at any scale."""
    if same_shape(mask_hw, image_hw):
        return ""
    return "the mask is {}x{} (height x width), but its image is {}x{}".format(*mask_hw, *image_hw)


def read_mask(path: Path) -> np.ndarray:
    """Bool (H, W): where the mask is not black."""
    frame = read_still(path, grey=False)
    if frame.pixels is None:
        raise DataError(f"The mask {path} cannot be read: {frame.fault}.")
    levels = frame.pixels if frame.pixels.ndim == 2 else frame.pixels.max(axis=2)
    # JPEG compression leaves a faint halo around every mark.
    return levels > (levels.max() // 4 if suffix_of(path.name) in JPEG_SUFFIXES else 0)
