"""One small annotated set, written as each labelling tool lays out its exports."""

import hashlib
import json

import cv2
import numpy as np

HEIGHT, WIDTH = 80, 120
CLASSES = ["pit", "scratch"]
BOXES = {
    "a1": [("pit", (12, 8, 24, 20))],
    "a2": [("scratch", (30, 40, 90, 48)), ("pit", (6, 60, 18, 72))],
    "a3": [],
    "a4": [("pit", (96, 4, 120, 16)), ("pit", (60, 20, 72, 28))],
    "b1": [("scratch", (0, 0, 60, 4))],
    "b2": [],
}
SPLITS = {name: "train" if name[0] == "a" else "val" for name in BOXES}
WRITERS = {}
"""Each with whether it keeps the split."""


def export(*, split):
    return lambda writer: WRITERS.setdefault(writer.__name__, (writer, split))[0]


def put(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content if isinstance(content, str) else json.dumps(content, indent=1), "utf-8")


def photo(path, name):
    path.parent.mkdir(parents=True, exist_ok=True)
    pixels = np.random.default_rng(list(name.encode())).integers(0, 256, (HEIGHT, WIDTH), np.uint8)
    path.write_bytes(cv2.imencode(path.suffix, pixels)[1].tobytes())


def digest(name, length):
    return hashlib.sha256(name.encode()).hexdigest()[:length]


def corners(box):
    left, top, right, bottom = box
    return [[left, top], [right, top], [right, bottom], [left, bottom]]


def coco(files, first=1, categories=(), polygons=False):
    """`files` has each image's name in the export, by its name here."""
    images = [{"id": n, "file_name": file, "height": HEIGHT, "width": WIDTH} for n, file in enumerate(files.values())]
    annotations = [
        {
            "image_id": number,
            "category_id": CLASSES.index(label) + first,
            "bbox": [box[0], box[1], box[2] - box[0], box[3] - box[1]],
            "segmentation": [np.ravel(corners(box)).tolist()] if polygons else [],
            "iscrowd": 0,
        }
        for number, name in enumerate(files)
        for label, box in BOXES[name]
    ]
    listed = [*categories, *({"id": number, "name": name} for number, name in enumerate(CLASSES, first))]
    return {"info": {}, "licenses": [], "categories": listed, "images": images, "annotations": annotations}


def yolo(name, polygons=False):
    lines = []
    for label, (left, top, right, bottom) in BOXES[name]:
        centred = [[(left + right) / 2, (top + bottom) / 2], [right - left, bottom - top]]
        fractions = np.divide(corners((left, top, right, bottom)) if polygons else centred, (WIDTH, HEIGHT))
        lines.append(f"{CLASSES.index(label)} " + " ".join(f"{value:.6f}" for value in fractions.ravel()))
    return "\n".join(lines)


def voc(name, file):
    edges = "<xmin>{}</xmin><ymin>{}</ymin><xmax>{}</xmax><ymax>{}</ymax>"
    things = "".join(
        f"<object><name>{c}</name><bndbox>{edges.format(*box)}</bndbox></object>" for c, box in BOXES[name]
    )
    size = f"<size><width>{WIDTH}</width><height>{HEIGHT}</height><depth>1</depth></size>"
    return f'<?xml version="1.0" encoding="utf-8"?>\n<annotation><filename>{file}</filename>{size}{things}</annotation>'


def by_split(val="val"):
    return {folder: [n for n in BOXES if SPLITS[n] == split] for split, folder in (("train", "train"), ("val", val))}


@export(split=True)
def coco_2017(root):
    for split, names in by_split().items():
        put(root / f"annotations/instances_{split}2017.json", coco({n: f"{n}.jpg" for n in names}, polygons=True))
        for name in names:
            photo(root / f"{split}2017/{name}.jpg", name)


@export(split=True)
def yolo_images_first(root):
    put(
        root / "data.yaml",
        "path: ../datasets/parts\ntrain: images/train\nval: images/val\nnames:\n  0: pit\n  1: scratch",
    )
    for name, split in SPLITS.items():
        photo(root / f"images/{split}/{name}.png", name)
        put(root / f"labels/{split}/{name}.txt", yolo(name))
    put(root / "labels/train.cache", "")


@export(split=False)
def labelimg_yolo(root):
    put(root / "classes.txt", "pit\r\nscratch\r\n")
    for name in BOXES:
        photo(root / f"{name}.JPG", name)
        put(root / f"{name}.txt", yolo(name))


@export(split=False)
def labelimg_voc_after_renaming(root):
    for name in BOXES:
        photo(root / f"{name}.jpg", name)
        put(root / f"{name}.xml", voc(name, "a1.jpg"))


@export(split=False)
def labelme(root):
    for name, boxes in BOXES.items():
        photo(root / f"images/{name}.png", name)
        shapes = [
            {"label": label, "points": corners(box), "shape_type": "polygon"}
            if label == "pit"
            else {"label": label, "points": [box[2:], box[:2]], "shape_type": "rectangle"}
            for label, box in boxes
        ]
        fields = {"imagePath": f"..\\images\\{name}.png", "imageHeight": HEIGHT, "imageWidth": WIDTH, "imageData": None}
        put(root / f"json/{name}.json", {"version": "5.4.1", "flags": {}, "shapes": shapes, **fields})


def _box_table(path, header, row, files, empty):
    rows = [[row(file, *pair) for pair in BOXES[name]] or [empty.format(file)] for name, file in files.items()]
    put(path, "\n".join(filter(None, [header, *(line for lines in rows for line in lines)])))


@export(split=False)
def box_table_from_excel(root):
    def row(file, label, box):
        return f"{file};{label};{box[0]},0;{box[1]},0;{box[2] - box[0]};{box[3] - box[1]}"

    _box_table(root / "boxes.csv", "Image;Defect;X;Y;Width;Height", row, {n: n for n in BOXES}, "{};;;;;")
    for name in BOXES:
        photo(root / f"pictures/{name}.bmp", name)


@export(split=False)
def box_table_called_labels(root):
    def row(file, label, box):
        return "{},{},{},{},{},{}".format(file, *box, label)

    _box_table(root / "labels.csv", "file,xmin,ymin,xmax,ymax,label", row, {n: f"{n}.png" for n in BOXES}, "{},,,,,ok")
    for name in BOXES:
        photo(root / f"{name}.png", name)


@export(split=False)
def cvat_coco(root):
    put(root / "annotations/instances_default.json", coco({name: f"day1/{name}.jpg" for name in BOXES}))
    for name in BOXES:
        photo(root / f"images/default/day1/{name}.jpg", name)


@export(split=True)
def cvat_yolo(root):
    put(root / "obj.names", "pit\nscratch\n")
    put(root / "obj.data", "classes = 2\nTrain = data/Train.txt\nnames = data/obj.names\nbackup = backup/\n")
    for split, names in zip(("Train", "Validation"), by_split().values(), strict=True):
        put(root / f"{split}.txt", "\n".join(f"data/obj_{split}_data/{name}.jpg" for name in names))
        for name in names:
            photo(root / f"obj_{split}_data/{name}.jpg", name)
            put(root / f"obj_{split}_data/{name}.txt", yolo(name))


@export(split=True)
def cvat_ultralytics(root):
    """An image without shapes gets no label file, and is only listed."""
    put(root / "data.yaml", "names:\n  0: pit\n  1: scratch\npath: .\ntrain: train.txt\nval: val.txt\n")
    for split, names in by_split().items():
        put(root / f"{split}.txt", "\n".join(f"data/images/{split}/{name}.png" for name in names))
        for name in names:
            photo(root / f"images/{split}/{name}.png", name)
            if BOXES[name]:
                put(root / f"labels/{split}/{name}.txt", yolo(name))


@export(split=True)
def cvat_voc(root):
    put(
        root / "labelmap.txt", "# label:color_rgb:parts:actions\nbackground:0,0,0::\npit:128,0,0::\nscratch:0,128,0::\n"
    )
    for split, names in by_split().items():
        for task in "Main", "Action", "Layout", "Segmentation":
            put(root / f"ImageSets/{task}/{split}.txt", "\n".join(names))
        put(root / f"ImageSets/Main/pit_{split}.txt", "\n".join(f"{name} -1" for name in names))
    for name in BOXES:
        photo(root / f"JPEGImages/{name}.jpg", name)
        put(root / f"Annotations/{name}.xml", voc(name, f"{name}.jpg"))


@export(split=False)
def cvat_for_images(root):
    drawn = '<box label="{}" source="manual" occluded="0" xtl="{}" ytl="{}" xbr="{}" ybr="{}" z_order="0"></box>'
    images = [
        f'<image id="{number}" name="{name}.png" width="{WIDTH}" height="{HEIGHT}">'
        + "".join(drawn.format(label, *box) for label, box in boxes)
        + "</image>"
        for number, (name, boxes) in enumerate(BOXES.items())
    ]
    put(root / "annotations.xml", f"<annotations><version>1.1</version><meta/>{''.join(images)}</annotations>")
    for name in BOXES:
        photo(root / f"images/{name}.png", name)


@export(split=False)
def cvat_labelme(root):
    for name, boxes in BOXES.items():
        photo(root / f"default/{name}.jpg", name)
        things = "".join(
            f"<object><name>{label}</name><deleted>0</deleted><type>bounding_box</type><polygon>"
            + "".join(f"<pt><x>{x}</x><y>{y}</y></pt>" for x, y in corners(box))
            + "<username/></polygon></object>"
            for label, box in boxes
        )
        size = f"<imagesize><nrows>{HEIGHT}</nrows><ncols>{WIDTH}</ncols></imagesize>"
        put(root / f"default/{name}.xml", f"<annotation><filename>{name}.jpg</filename>{size}{things}</annotation>")


def _uploaded(name):
    return f"{digest(name, 8)}-{name}"


def _regions(name):
    return [
        {"original_width": WIDTH, "original_height": HEIGHT, "rotation": 0, "rectanglelabels": [label]}
        | {"x": 100 * left / WIDTH, "y": 100 * top / HEIGHT}
        | {"width": 100 * (right - left) / WIDTH, "height": 100 * (bottom - top) / HEIGHT}
        for label, (left, top, right, bottom) in BOXES[name]
    ]


@export(split=False)
def label_studio_json(root):
    tasks = []
    for name in BOXES:
        photo(root / f"photos/{name}.jpg", name)
        result = [
            {"id": f"r{number}", "original_width": WIDTH, "original_height": HEIGHT, "type": "rectanglelabels"}
            | {"value": {key: value for key, value in region.items() if not key.startswith("original")}}
            for number, region in enumerate(_regions(name))
        ]
        done = [{"id": 1, "result": result, "was_cancelled": False}, {"id": 2, "result": [], "was_cancelled": True}]
        tasks.append(
            {"id": len(tasks), "annotations": done, "data": {"image": f"/data/upload/3/{_uploaded(name)}.jpg"}}
        )
    put(root / "project-3-at-2024-05-01-10-00-1a2b3c4d.json", tasks)


@export(split=False)
def label_studio_json_min(root):
    tasks = [
        {"image": f"/data/local-files/?d=line%201/{name}.jpg", "id": number, "annotation_id": number + 1}
        | ({"label": _regions(name)} if BOXES[name] else {})
        for number, name in enumerate(BOXES)
    ]
    put(root / "export.json", tasks)
    for name in BOXES:
        photo(root / f"line 1/{name}.jpg", name)


@export(split=False)
def label_studio_csv(root):
    rows = ["annotation_id,annotator,id,image,label"]
    for number, name in enumerate(BOXES, 1):
        photo(root / f"{name}.jpg", name)
        cell = json.dumps(_regions(name)).replace('"', '""') if BOXES[name] else ""
        rows.append(f'{number},1,{number},/data/upload/3/{_uploaded(name)}.jpg,"{cell}"')
    put(root / "project-3.csv", "\n".join(rows))


@export(split=False)
def label_studio_coco(root):
    files = {name: f"../../label-studio/data/media/upload/3/{_uploaded(name)}.jpg" for name in BOXES}
    put(root / "result.json", coco(files, first=0))
    for name in BOXES:
        photo(root / f"images/{_uploaded(name)}.jpg", name)


@export(split=False)
def label_studio_yolo_without_its_images(root):
    put(root / "classes.txt", "pit\nscratch\n")
    put(root / "notes.json", {"categories": [{"id": 0, "name": "pit"}], "info": {"contributor": "Label Studio"}})
    for name in BOXES:
        photo(root / f"images/{name}.jpg", name)
        put(root / f"labels/{_uploaded(name)}.txt", yolo(name))


def _roboflow(root, folder=""):
    """Write the images and the notes, and yield each split's folder and files."""
    put(root / "README.dataset.txt", "# Parts\nLicense: CC BY 4.0")
    put(root / "README.roboflow.txt", "The dataset includes 6 images.")
    for split, names in by_split("valid").items():
        files = {name: f"{name}_jpg.rf.{digest(name, 32)}.jpg" for name in names}
        for name, file in files.items():
            photo(root / split / folder / file, name)
        yield root / split, files


@export(split=True)
def roboflow_coco(root):
    for folder, files in _roboflow(root):
        parent = {"id": 0, "name": "defects", "supercategory": "none"}
        put(folder / "_annotations.coco.json", coco(files, categories=[parent]))


@export(split=True)
def roboflow_yolo_polygons(root):
    put(root / "data.yaml", "train: ../train/images\nval: ../valid/images\n\nnc: 2\nnames: ['pit', 'scratch']\n")
    for folder, files in _roboflow(root, "images"):
        for name, file in files.items():
            put(folder / "labels" / file.replace(".jpg", ".txt"), yolo(name, polygons=True))


@export(split=True)
def roboflow_darknet(root):
    for folder, files in _roboflow(root):
        put(folder / "_darknet.labels", "pit\nscratch")
        for name, file in files.items():
            put(folder / file.replace(".jpg", ".txt"), yolo(name))


@export(split=True)
def roboflow_voc(root):
    for folder, files in _roboflow(root):
        for name, file in files.items():
            put(folder / file.replace(".jpg", ".xml"), voc(name, file))


@export(split=True)
def roboflow_tensorflow(root):
    def row(file, label, box):
        return "{},{},{},{},{},{},{},{}".format(file, WIDTH, HEIGHT, label, *box)

    for folder, files in _roboflow(root):
        _box_table(folder / "_annotations.csv", "filename,width,height,class,xmin,ymin,xmax,ymax", row, files, "{}")


@export(split=True)
def roboflow_retinanet(root):
    def row(file, label, box):
        return "{},{},{},{},{},{}".format(file, *box, label)

    for folder, files in _roboflow(root):
        _box_table(folder / "_annotations.csv", "", row, files, "{},,,,,")
