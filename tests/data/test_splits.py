from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from linelens.core.targets import Target
from linelens.data.dataset import Dataset
from linelens.data.splits import folds, hold_out

TARGETS = (Target("state", tuple("abcd")), Target("type", tuple("xy")), Target("power"))
ROWS = st.lists(
    st.tuples(
        st.integers(0, 12),
        st.sampled_from([0, 0, 0, 1, 2, 3, np.nan]),
        st.sampled_from([0, 1, np.nan]),
        st.sampled_from([0, 1.5, 9, np.nan]),
    ),
    min_size=1,
    max_size=40,
)


def make(groups, state, kind=np.nan, power=np.nan):
    groups = np.asarray(groups, np.int64)
    labels = np.stack(np.broadcast_arrays(groups, state, kind, power)[1:], axis=1).astype(float)
    nothing = np.full(len(groups), None)
    return Dataset(Path(), TARGETS, nothing, 0 * groups, labels, groups, groups, np.full(len(groups), ""), nothing)


@given(ROWS, st.floats(0.05, 0.95), st.integers(0, 9))
def test_groups_stay_whole_and_no_class_leaves_training(rows, share, seed):
    dataset = make(*zip(*rows, strict=True))
    held = hold_out(dataset, share, seed)
    assert not set(dataset.groups[held]) & set(dataset.groups[~held])
    assert not held.all()
    for column in np.nan_to_num(dataset.labels[:, :2], nan=-1).T:
        assert set(column[~held]) >= set(column) - {-1}
    assert np.array_equal(held, hold_out(dataset, share, seed))


@given(ROWS, st.integers(2, 6), st.integers(0, 9))
def test_folds_keep_groups_whole_and_are_all_used(rows, k, seed):
    dataset = make(*zip(*rows, strict=True))
    fold = folds(dataset, k, seed)
    assert len(set(zip(dataset.groups, fold, strict=True))) == len(set(dataset.groups))
    assert len(set(fold)) == min(k, len(set(dataset.groups)))


@pytest.mark.parametrize("seed", range(3))
def test_rare_classes_and_values_get_their_share(seed):
    power = np.random.default_rng(seed).random(600)
    state = np.repeat([0, 1, 2], [568, 30, 2])
    dataset = make(range(600), state, power=power)
    held = hold_out(dataset, 0.2, seed)
    assert np.bincount(state[held]) == pytest.approx([114, 6, 1], abs=1)
    assert held[state == 2].sum() == 1
    assert np.sort(power[held]) == pytest.approx(np.quantile(power, np.linspace(0, 1, held.sum())), abs=0.05)
    assert not np.array_equal(held, hold_out(dataset, 0.2, seed + 1))
    fold = folds(dataset, 5, seed)
    assert np.bincount(fold[state == 1]).tolist() == [6] * 5
    assert [power[fold == number].mean() for number in range(5)] == pytest.approx([power.mean()] * 5, abs=0.02)


def test_uneven_groups_give_about_the_share():
    groups = np.repeat(np.arange(40), np.random.default_rng(0).integers(1, 200, 40))
    dataset = make(groups, groups % 3)
    assert [hold_out(dataset, 0.25, seed).mean() for seed in range(8)] == pytest.approx([0.25] * 8, abs=0.05)
    assert np.bincount(folds(dataset, 4, 0)) / len(groups) == pytest.approx([0.25] * 4, abs=0.05)


def test_a_split_by_frame_ignores_groups():
    groups = np.repeat([0, 1], 100)
    assert not hold_out(make(groups, groups), 0.2, 0).any()
    assert np.bincount(groups[hold_out(make(groups, groups), 0.2, 0, by_frame=True)]).tolist() == [20, 20]
