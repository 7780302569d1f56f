"""Which entry belongs to which image, with a caution for whatever is left over."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import replace
from pathlib import Path

from linelens.core.errors import DataError
from linelens.core.layout import counted
from linelens.core.text import name_key
from linelens.data.annotations.image_annotation import ImageAnnotation
from linelens.data.annotations.search import Annotations
from linelens.data.dataset import Caution
from linelens.data.finder import ImageFinder
from linelens.data.listing import some, within


def match_images(
    found: Annotations, files: Collection[Path], root: Path, notes: list[str]
) -> dict[Path, ImageAnnotation]:
    """The entry of each image that has one."""
    notes += map(Caution, _not_understood(found, root))
    if not found.entries:
        return {}
    finder, unread = ImageFinder(files, root), {path.stem for path in found.unread}
    claims, lost = defaultdict(list), []
    for entry in found.entries:
        if (image := _image_of(entry, finder, root)) is None:
            lost.append(entry.image or within(entry.source, root))
        elif not (entry.is_mention and image.stem in unread):
            claims[image].append(entry)
    if lost := list(dict.fromkeys(lost)):
        notes.append(Caution(f"Left out the annotations of {counted(len(lost), 'image')} not found: {some(lost)}."))
    elif found.has_backgrounds:
        homes = {image.parent: entries[0].source for image, entries in claims.items() if entries[0].is_paired}
        if bare := [file for file in files if file.parent in homes and file not in claims and file.stem not in unread]:
            claims.update({file: [ImageAnnotation(homes[file.parent], "", is_mention=True)] for file in bare})
            listed = f"{counted(len(bare), 'image')} without one: {some([within(file, root) for file in bare])}"
            notes.append(Caution(f"In YOLO, no label file means no defect. Check the {listed}."))
    if torn := [image for image, entries in claims.items() if len({_gist(e) for e in entries if not e.is_mention}) > 1]:
        sources = " and ".join(dict.fromkeys(within(e.source, root) for e in claims[torn[0]] if not e.is_mention))
        notes.append(
            Caution(
                f"{counted(len(torn), 'image')} annotated twice and differently, such as {within(torn[0], root)} in "
                f"{sources}. The fuller annotation counts."
            )
        )
    return {image: _fullest(image, entries) for image, entries in claims.items()}


def _not_understood(found: Annotations, root: Path) -> Iterator[str]:
    if found.unread:
        names = some([within(path, root) for path in found.unread])
        yield (
            f"Not read: {counted(len(found.unread), 'file')} that may hold labels: {names}. "
            "Name a label table as DATA; export annotations as COCO, YOLO, VOC or LabelMe."
        )
    if found.unnamed:
        yield "The YOLO classes have no names. List them in classes.txt, or under names in data.yaml."
    if painted := sum(entry.has_unread_shapes for entry in found.entries):
        yield f"The brush strokes on {counted(painted, 'image')} give a class but no place. Export them as COCO."
    if several := sum(len(set(entry.tags)) > 1 and not entry.shapes for entry in found.entries):
        yield f"{counted(several, 'image')} tagged with several classes: without boxes, only the first defect counts."


def _image_of(entry: ImageAnnotation, finder: ImageFinder, root: Path) -> Path | None:
    images = finder.paired(entry.source) if entry.is_paired else []
    if len(images) != 1 and entry.image:
        stated = finder.named(entry.image, entry.source, any_extension=True)
        images = [image for image in stated if image in images or not images] or images
    if len(images) > 1:
        options = " or ".join(within(image, root) for image in images[:2])
        raise DataError(f"{entry.source}: {entry.image or 'its image'} may be {options}. Rename one of them.")
    return images[0] if images else None


def _gist(entry: ImageAnnotation) -> tuple[str, ...]:
    return tuple(sorted(name_key(shape.label) for shape in entry.shapes))


def _fullest(image: Path, entries: list[ImageAnnotation]) -> ImageAnnotation:
    """An export may hold the same shapes in two formats, and they must count once."""
    own = [entry for entry in entries if entry.is_paired and entry.source.stem == image.stem]
    rivals = [entry for entry in entries if not (own and entry.is_paired)] + own
    best = max(rivals, key=lambda entry: (len(entry.shapes), sum(len(shape.polygons) for shape in entry.shapes)))
    splits = {entry.split for entry in entries}
    split = next((name for name in ("train", "val", "test") if name in splits), "")
    return replace(best, split=split, tags=[tag for entry in rivals for tag in entry.tags])
