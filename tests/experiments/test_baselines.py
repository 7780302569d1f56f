import numpy as np
import pytest

from linelens.core.errors import DataError
from linelens.core.targets import Target
from linelens.evaluation.metrics import r2
from linelens.experiments.baselines import Baseline, feature_size
from linelens.experiments.tables import BASELINES


def stripes(count, seed):
    """Striped images, and the stripes' angle in degrees."""
    random = np.random.default_rng(seed)
    angles = random.uniform(10, 80, count)
    y, x = np.mgrid[:32, :32]
    waves = [np.sin(0.7 * (x * np.cos(a) + y * np.sin(a)) + random.uniform(0, 6)) for a in np.radians(angles)]
    return (128 + 100 * np.array(waves)[..., None]).astype(np.uint8), angles


@pytest.mark.parametrize("name", BASELINES)
def test_each_baseline_learns_and_skips_unknown_labels(name):
    (images, angles), (new_images, new_angles) = stripes(120, 0), stripes(40, 1)
    is_class = name.endswith("C")
    labels = (angles > 45).astype(float) if is_class else 1000 * angles
    labels[::5] = np.nan
    target = Target("t", ("flat", "steep") if is_class else ())
    answers = [result.outputs["t"] for result in Baseline(name, [target], images, labels[:, None]).judge(new_images)]
    if is_class:
        assert np.mean(answers == np.where(new_angles > 45, "steep", "flat")) >= 0.9
    else:
        assert r2(1000 * new_angles, answers) > 0.8


def test_one_class_is_not_enough():
    with pytest.raises(DataError, match="two different labels"):
        Baseline("HOG+SVC", [Target("t", ("a", "b"))], stripes(4, 0)[0], np.zeros((4, 1)))


def test_features_keep_the_shape_and_fit_a_hog_block():
    assert feature_size((2000, 500)) == (256, 64)
    assert feature_size((16, 100)) == (32, 100)
