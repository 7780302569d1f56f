"""Pascal VOC, and the XML of the LabelMe web tool: a file for each image, with an `object` for each defect."""

from pathlib import Path
from xml.etree.ElementTree import Element

from linelens.data.annotations.image_annotation import ImageAnnotation, outline, rectangle, stated_size


def read_voc(path: Path, root: Element) -> list[ImageAnnotation]:
    height = root.findtext("size/height") or root.findtext("imagesize/nrows") or ""
    width = root.findtext("size/width") or root.findtext("imagesize/ncols") or ""
    size_hw = stated_size(height.strip(), width.strip())
    entry = ImageAnnotation(path, (root.findtext("filename") or "").strip(), size_hw=size_hw, is_paired=True)
    for thing in root.iterfind("object"):
        label = (thing.findtext("name") or "").strip()
        if (thing.findtext("deleted") or "").strip() == "1":
            continue
        # Roboflow writes <x1><y1><x2>..., and LabelMe <pt><x><y></pt>...
        corners = [_number(node.text) for node in thing.iterfind("polygon//*") if node.tag[0] in "xy"]
        edges = thing.find("bndbox") if thing.find("bndbox") is not None else thing.find("segm/box")
        if corners:
            entry.shapes.append(outline(label, corners))
        elif edges is not None:
            xyxy = [_number(edges.findtext(name)) for name in ("xmin", "ymin", "xmax", "ymax")]
            degrees = _number(thing.findtext("attributes/attribute[name='rotation']/value") or "0")  # CVAT's
            entry.shapes.append(rectangle(label, xyxy, degrees))
        else:
            entry.tags.append(label)
    return [entry]


def _number(text: str | None) -> float:
    return float((text or "").replace(",", "."))
