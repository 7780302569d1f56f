"""What the names of folders mean in a dataset: a split, a kind of content, or something of the user's own."""

import re
from collections.abc import Iterable
from functools import lru_cache

from linelens.core.text import name_key
from linelens.data.dataset import SPLIT_NAMES

_IMAGES = "image images img imgs jpegimages pictures photos"
_PLACES = (
    "mask masks label labels annotation annotations annot anno ann anns annots gt ground truth groundtruth seg "
    "segmentation segmentations segmentationclass segmentationobject defaultannot xml xmls json jsons txt"
)
_FILLERS = "obj data dataset default instances coco yolo voc set"
_WORDS = {kind: frozenset(words.split()) for kind, words in (("images", _IMAGES), ("places", _PLACES))}
_PLAIN = _WORDS["images"] | _WORDS["places"] | set(_FILLERS.split())


def _words(name: str) -> list[str]:
    return re.findall(r"[^\W\d_]+", name.casefold())


@lru_cache(maxsize=1 << 12)
def split_named(name: str) -> str:
    """The split in a name such as `valid`, `obj_train_data` or `instances_val2017`; else empty."""
    words = [word for word in _words(name) if word not in _PLAIN]
    return SPLIT_NAMES.get(words[0], "") if len(words) == 1 else ""


def split_of(folders: Iterable[str]) -> str:
    return next(filter(None, map(split_named, folders)), "")


def holds_images(name: str) -> bool:
    return name.casefold() in _WORDS["images"]


@lru_cache(maxsize=1 << 12)
def may_hold_places(name: str) -> bool:
    """Whether a folder of this name may hold masks or annotation files. `mask` and `label` may also be defects."""
    return not _WORDS["places"].isdisjoint(_words(name))


@lru_cache(maxsize=1 << 12)
def _is_plain(name: str) -> bool:
    return name in (".", "..", "") or _PLAIN.issuperset(re.split("[-_ ]", name.casefold()))


def trail_of(folders: Iterable[str]) -> tuple[str, ...]:
    """The folders that an image shares with its mask or annotation: `images/Valid/day1` gives `val`, `day1`."""
    return tuple(split_named(name) or name_key(name) for name in folders if not _is_plain(name))
