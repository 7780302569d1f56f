import json

import numpy as np
import pytest
from exports import BOXES, HEIGHT, SPLITS, WIDTH, WRITERS, coco, photo, put, voc, yolo

from linelens.core.errors import DataError, SettingsError
from linelens.core.targets import Target
from linelens.data.audit import audit
from linelens.data.dataset import cautions_in
from linelens.data.describe import describe
from linelens.data.pixels import load_class_maps
from linelens.data.read import read_dataset
from linelens.frames.view import View


def name_of(file):
    return next(name for name in BOXES if name in file.stem.replace("-", "_").split("_"))


def boxes_of(dataset):
    return {
        name_of(file): sorted([(shape.label, tuple(np.round(shape.box_xyxy, 2))) for shape in shapes], reverse=True)
        for file, shapes in zip(dataset.files, dataset.shapes, strict=True)
    }


def cautions(dataset):
    return cautions_in(dataset.notes)


@pytest.mark.parametrize("tool", WRITERS)
def test_every_export_gives_the_same_set(tmp_path, tool, labels_of):
    write, keeps_split = WRITERS[tool]
    write(tmp_path / "export")
    for path in tmp_path / "export", tmp_path:  # Unpacking an archive often adds a folder.
        dataset = read_dataset(path, good=["ok"])
        assert boxes_of(dataset) == BOXES
        names = list(map(name_of, dataset.files))
        assert dict(zip(names, labels_of(dataset), strict=True)) == {n: (BOXES[n] or [["ok"]])[0][0] for n in BOXES}
        assert dataset.splits.tolist() == [SPLITS[name] if keeps_split else "" for name in names]
        assert dataset.targets == (Target("label", ("ok", "pit", "scratch"), ("ok",)),)
        assert not cautions(dataset)
        assert "2 listed images without a defect drawn" in describe(dataset)


@pytest.mark.parametrize("tool", WRITERS)
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_files_saved_on_windows_give_the_same_set(tmp_path, tool, encoding):
    WRITERS[tool][0](tmp_path)
    for file in tmp_path.rglob("*.*"):
        if file.suffix.lower() not in (".jpg", ".png", ".bmp"):
            file.write_text(file.read_text("utf-8") + "\n", encoding, newline="\r\n")
    assert boxes_of(read_dataset(tmp_path)) == BOXES


def test_check_counts_the_shapes_of_each_class(tmp_path, cli):
    WRITERS["roboflow_coco"][0](tmp_path)
    found = json.loads(cli("check", tmp_path, "--json").stdout)
    assert found["shapes"] == {"pit": 4, "scratch": 2}
    assert found["targets"][0]["classes"]["pit"]["frames"] == 3  # One of them has a larger scratch too.


def test_one_image_holds_several_classes(tmp_path):
    WRITERS["labelme"][0](tmp_path)
    dataset = read_dataset(tmp_path)
    maps = dict(zip(map(name_of, dataset.files), load_class_maps(dataset, View(size_hw=(40, 60))), strict=True))
    assert (maps["a2"][22, 30], maps["a2"][33, 6], maps["a2"][5, 5], maps["a3"].any()) == (3, 2, 0, False)


@pytest.mark.parametrize(
    ("tool", "path"),
    [
        ("cvat_coco", "annotations/instances_default.json"),
        ("yolo_images_first", "data.yaml"),
        ("box_table_from_excel", "boxes.csv"),
        ("cvat_for_images", "annotations.xml"),
    ],
)
def test_the_annotation_file_may_be_named(tmp_path, tool, path):
    WRITERS[tool][0](tmp_path)
    assert boxes_of(read_dataset(tmp_path / path)) == BOXES


def test_a_painted_mask_keeps_its_hole(tmp_path):
    content = coco({"a1": "a1.png", "a3": "a3.png"})
    # As pycocotools encodes the mask below.
    content["annotations"][0]["segmentation"] = {"size": [80, 120], "counts": "Zb1X1X100RORO:n0FRO:n0d000fZ7"}
    put(tmp_path / "coco.json", content), photo(tmp_path / "a1.png", "a1"), photo(tmp_path / "a3.png", "a3")
    expected = np.zeros((HEIGHT, WIDTH), bool)
    expected[10:50, 20:26], expected[20:30, 22:24] = True, False
    assert np.array_equal(load_class_maps(read_dataset(tmp_path), View(size_hw=None))[0] > 0, expected)


def test_shapes_follow_a_resized_image_and_not_a_turned_one(tmp_path, save):
    WRITERS["labelimg_voc_after_renaming"][0](tmp_path)
    save("a1.jpg", np.zeros((HEIGHT // 2, WIDTH // 2), np.uint8))
    assert boxes_of(read_dataset(tmp_path))["a1"] == [("pit", (6, 4, 12, 10))]
    save("a1.jpg", np.zeros((WIDTH, HEIGHT), np.uint8))
    with pytest.raises(DataError, match=r"a1\.xml was drawn on an image of 80x120"):
        read_dataset(tmp_path)


@pytest.mark.parametrize(
    ("tool", "file", "edit", "message"),
    [
        ("cvat_coco", "annotations/instances_default.json", lambda text: text[:900], "cannot be read as annotations"),
        ("cvat_coco", "annotations/instances_default.json", lambda text: text.replace("file_name", "n"), "file_name"),
        ("cvat_voc", "Annotations/a1.xml", lambda text: text[:-9], r"a1\.xml cannot be read"),
        ("cvat_voc", "Annotations/a1.xml", lambda text: text.replace(">12<", ">NaN<"), "no usable coordinates"),
        ("cvat_voc", "Annotations/a1.xml", lambda t: t.replace(">12<", ">512<").replace(">24<", ">524<"), "outside"),
        ("labelimg_yolo", "a1.txt", lambda text: f"{text}\n7 0.5 0.5 0.1 0.1", "line 2: class 7 has no name"),
        ("box_table_called_labels", "labels.csv", lambda text: text.replace("12,8", ",8"), "row 2, column xmin"),
    ],
)
def test_a_damaged_file_is_named(tmp_path, tool, file, edit, message):
    WRITERS[tool][0](tmp_path)
    put(tmp_path / file, edit((tmp_path / file).read_text()))
    with pytest.raises(DataError, match=message):
        read_dataset(tmp_path)


def test_an_image_that_no_file_lists_is_not_taken_for_good(tmp_path, labels_of):
    WRITERS["labelimg_yolo"][0](tmp_path)
    (tmp_path / "a3.txt").unlink(), (tmp_path / "b2.txt").unlink()
    with pytest.raises(SettingsError, match=r"(?s)Left out 2 files.*folder ok/.*no class 'ok'"):
        read_dataset(tmp_path, good=["ok"])
    (tmp_path / "ok").mkdir()
    for name in "a3.JPG", "b2.JPG":
        (tmp_path / name).rename(tmp_path / "ok" / name)
    assert labels_of(read_dataset(tmp_path, good=["ok"])) == ["pit", "scratch", "pit", "scratch", "ok", "ok"]


def test_ultralytics_backgrounds_count_only_beside_labelled_images(tmp_path, labels_of):
    WRITERS["yolo_images_first"][0](tmp_path)
    (tmp_path / "labels/train/a3.txt").unlink()
    photo(tmp_path / "images/test/c1.png", "c1")
    put(tmp_path / "labels/train/a1.txt", "0 18 14 12 12")  # In pixels, which is no YOLO.
    dataset = read_dataset(tmp_path)
    found = {file.stem: label for file, label in zip(dataset.files, labels_of(dataset), strict=True)}
    assert found == {"a2": "scratch", "a3": "ok", "a4": "pit", "b1": "scratch", "b2": "ok"}
    assert all(name in " ".join(cautions(dataset)) for name in ("a1.txt", "a3.png", "c1.png"))


def test_class_folders_give_the_labels_and_annotations_the_places(tmp_path, labels_of):
    for name, folder in {"a1": "fail", "a2": "fail", "a3": "fail", "a4": "good", "b2": "good"}.items():
        photo(tmp_path / folder / f"{name}.jpg", name)
        put(tmp_path / folder / f"{name}.xml", voc(name, f"{name}.jpg"))
    dataset = read_dataset(tmp_path, good=["good"])
    assert labels_of(dataset) == ["fail", "fail", "fail", "good", "good"]
    assert [None if shapes is None else len(shapes) for shapes in dataset.shapes] == [1, 2, None, 2, 0]
    assert cautions(dataset) == ["1 image labelled good, but with a defect drawn: a4.jpg."]


@pytest.mark.parametrize("has_labels", [True, False])
def test_a_table_adds_labels_or_only_groups(tmp_path, table, labels_of, has_labels):
    WRITERS["yolo_images_first"][0](tmp_path)
    rows = [f"{name},{name[0]}" + f",{'ng' if BOXES[name] else 'ok'}" * has_labels for name in BOXES]
    dataset = read_dataset(table("\n".join(["file,group" + ",label" * has_labels, *rows])))
    assert (boxes_of(dataset), dataset.groups.tolist()) == (BOXES, [0, 0, 0, 0, 1, 1])
    assert labels_of(dataset)[1:3] == ["ng" if has_labels else "scratch", "ok"]


def test_a_boxs_columns_are_learned_only_if_named(tmp_path, save, table):
    save("1.png"), save("2.png")
    path = table("file,label,depth,xmin,ymin,xmax,ymax\n1.png,pit,0.5,1,1,5,5\n2.png,dent,0.7,2,2,6,6")
    for targets, names, shapes in (None, ["label"], 2), ("label,depth", ["label", "depth"], 2), ("xmin", ["xmin"], 0):
        dataset = read_dataset(path, targets=targets)
        assert ([target.name for target in dataset.targets], sum(dataset.shape_counts.values())) == (names, shapes)


def test_a_models_good_class_takes_the_images_without_shapes(tmp_path, labels_of):
    WRITERS["cvat_coco"][0](tmp_path)
    dataset = read_dataset(tmp_path, known=[Target("state", ("scratch", "fine"), ("fine",))])
    assert labels_of(dataset, "state") == ["pit", "scratch", "fine", "pit", "scratch", "fine"]


def test_where_images_are_tagged_an_untagged_one_is_left_out(tmp_path, save, labels_of):
    tags = ['<tag label="pass"/>', '<tag label="pit"/>', ""]
    images = "".join(f'<image name="{save(f"{n}.png").name}">{tag}</image>' for n, tag in enumerate(tags))
    put(tmp_path / "annotations.xml", f"<annotations>{images}</annotations>")
    assert labels_of(read_dataset(tmp_path)) == ["pass", "pit"]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("_annotations.createml.json", [{"image": "1.png", "annotations": []}]),
        ("via.json", {"1.png": {"regions": []}}),
        ("ok/0.txt", "pit 10 10 20 20"),
        ("sheet.ods", ""),
        ("labels/lost.txt", yolo("a1")),
    ],
)
def test_an_ignored_annotation_file_is_a_problem(tmp_path, save, name, content):
    for number in range(8):
        save(f"{('ok', 'pit')[number % 2]}/{number}.png")
    put(tmp_path / "README.txt", "Shot in May.")
    assert "No problems found" in audit(read_dataset(tmp_path)).summary()
    put(tmp_path / name, content)
    summary = audit(read_dataset(tmp_path)).summary()
    assert (name in summary, "No problems found" in summary) == (True, False)


def test_class_names_in_a_legacy_code_page(tmp_path):
    WRITERS["labelimg_yolo"][0](tmp_path)
    (tmp_path / "classes.txt").write_bytes("凹坑\n划痕".encode("gbk"))
    with pytest.raises(DataError, match=r"classes\.txt.*--encoding"):
        read_dataset(tmp_path)
    assert read_dataset(tmp_path, encoding="gbk").shape_counts == {"凹坑": 4, "划痕": 2}


def test_a_drawn_class_may_be_allowed(tmp_path, labels_of):
    WRITERS["cvat_coco"][0](tmp_path)
    dataset = read_dataset(tmp_path, good=["ok,scratch"])
    assert (labels_of(dataset), dataset.shape_counts) == (["pit", "pit", "ok", "pit", "scratch", "ok"], {"pit": 4})
