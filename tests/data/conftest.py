import cv2
import numpy as np
import pytest


@pytest.fixture
def save(tmp_path):
    """Write a picture under the test's folder: the given pixels, or new random ones each time."""
    rng = np.random.default_rng(0)

    def write(name, pixels=None):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        pixels = rng.integers(0, 256, (16, 24), np.uint8) if pixels is None else pixels
        if path.suffix == ".npy":
            np.save(path, pixels)
        else:
            path.write_bytes(cv2.imencode(path.suffix, pixels)[1].tobytes())
        return path

    return write


@pytest.fixture
def table(tmp_path):
    """Write labels.csv in the test's folder."""

    def write(text, encoding="utf-8"):
        (tmp_path / "labels.csv").write_bytes(text.encode(encoding))
        return tmp_path / "labels.csv"

    return write


@pytest.fixture
def clip():
    """Frames whose every pixel is the frame's number."""
    return lambda count, start=0: (
        np.arange(start, start + count, dtype=np.uint8)[:, None, None] + np.zeros((16, 24), np.uint8)
    )


@pytest.fixture
def labels_of():
    """A target's labels as class names or numbers, with None where not known."""

    def read(dataset, name="label"):
        column = [target.name for target in dataset.targets].index(name)
        classes = dataset.targets[column].classes
        return [
            None if np.isnan(label) else classes[int(label)] if classes else label
            for label in dataset.labels[:, column]
        ]

    return read
