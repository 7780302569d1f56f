import cv2
import numpy as np

from linelens.data.audit import audit
from linelens.data.read import read_together


def write(folder, **tables):
    for name, text in tables.items():
        (folder / f"{name}.csv").write_text(text)
    return [folder / f"{name}.csv" for name in tables]


def test_equal_groups_of_several_tables_are_one(tmp_path, save):
    for number in range(6):
        save(f"{number}.png")
    paths = write(
        tmp_path,
        a="file,label,item,split\n0.png,ok,A,train\n1.png,bad,B,test\n",
        b="file,label,item\n2.png,ok,C\n3.png,bad,b\n4.png,ok,C\n",
        c="file,label\n5.png,ok\n",
    )
    dataset = audit(read_together(paths, group="item")).dataset
    assert dataset.groups.tolist() == [0, 1, 2, 1, 2, 3]
    assert dataset.splits.tolist() == ["train", "test", "", "test", "", ""]


def test_a_correction_replaces_the_label_by_path_or_by_content(tmp_path, save, labels_of):
    files = [save(f"{number}.png") for number in range(4)]
    save("export/17.bmp", cv2.imread(str(files[1])))
    save("m.png")
    paths = write(
        tmp_path,
        a="file,label,mm,group,split,mask\n0.png,ok,5,A,train,\n1.png,dent,6,B,test,m.png\n2.png,dent,7,B,test,m.png\n"
        "3.png,ok,8,C,train,\n",
        b="file,label,group\n0.png,dent,X\nexport/17.bmp,ok,Y\n2.png,dent,Z\n",
        c="file,label\n0.png,nick\n",
    )
    found = audit(read_together(paths))
    dataset = found.dataset
    assert list(dataset.files) == files
    assert (labels_of(dataset), labels_of(dataset, "mm")) == (["nick", "ok", "dent", "ok"], [5, 6, 7, 8])
    assert (dataset.groups.tolist(), dataset.splits.tolist()) == ([0, 1, 1, 2], ["train", "test", "test", "train"])
    assert [mask is not None for mask in dataset.masks] == [False, False, True, False]
    assert (found.as_dict()["conflicting_labels"], "2 changed" in dataset.notes[-1]) == ([], True)


def test_a_still_corrects_the_frame_of_a_video(tmp_path, save, clip, labels_of):
    save("set/ok/a.npy", clip(3)), save("set/bad/b.npy", clip(3, 10))
    save("fix/bad/7.png", np.full((16, 24), 1, np.uint8))
    dataset = audit(read_together([tmp_path / "set", tmp_path / "fix"])).dataset
    assert labels_of(dataset) == ["bad"] * 3 + ["ok", "bad", "ok"]
