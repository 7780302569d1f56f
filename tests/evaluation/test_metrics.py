import math

import numpy as np
import pytest
from scipy import stats
from sklearn import metrics as reference

from linelens.evaluation import metrics
from linelens.evaluation.bounds import grouped_upper_bound, parts_needed, upper_bound


@pytest.mark.parametrize("seed", range(5))
def test_metrics_agree_with_scikit_learn_and_ignore_unknown_truth(seed):
    random = np.random.default_rng(seed)
    truth, predicted = random.integers(4, size=(2, 200))
    risk = random.random(200).round(1)  # with ties
    gaps = np.r_[truth, np.nan, np.nan]
    padded = np.r_[predicted, 1, 2]
    counts = metrics.confusion(gaps, padded, 4)
    assert (counts == reference.confusion_matrix(truth, predicted)).all()
    expected = reference.precision_recall_fscore_support(truth, predicted)[:3]
    assert np.allclose([metrics.precision(counts), metrics.recall(counts), metrics.f1(counts)], expected)
    assert metrics.balanced_accuracy(gaps, padded) == pytest.approx(reference.balanced_accuracy_score(truth, predicted))
    assert metrics.r2(gaps, padded) == pytest.approx(reference.r2_score(truth, predicted))
    assert metrics.mae(gaps, padded) == pytest.approx(reference.mean_absolute_error(truth, predicted))
    is_bad = truth == 0
    assert metrics.average_precision(is_bad, risk) == pytest.approx(reference.average_precision_score(is_bad, risk))


def test_figures_without_meaning_are_nan():
    assert math.isnan(metrics.balanced_accuracy([np.nan], [0]))
    assert math.isnan(metrics.r2([0.1, 0.1, 0.1], [1, 2, 3]))
    assert math.isnan(metrics.mae([], []))
    assert math.isnan(metrics.average_precision([False, False], [0.1, 0.9]))


def test_an_absent_class_does_not_count_in_balanced_accuracy():
    assert metrics.balanced_accuracy([0, 0, 2, 2], [0, 1, 2, 2]) == 0.75


@pytest.mark.parametrize(("failures", "trials"), [(0, 299), (1, 2), (1, 715), (0.3, 9.5), (40, 50), (500, 10**6)])
def test_the_bound_is_clopper_pearson(failures, trials):
    assert upper_bound(failures, trials) == pytest.approx(stats.beta.ppf(0.95, failures + 1, trials - failures), 1e-4)


def test_parts_needed_is_the_least_that_shows_the_rate():
    assert parts_needed(0.01) == 299
    assert upper_bound(0, 299) <= 0.01 < upper_bound(0, 298)
    assert upper_bound(0, 0) == upper_bound(3, 3) == 1


def test_repeated_shots_of_one_part_add_no_evidence():
    failed = np.array([True] + [False] * 19)
    alone = grouped_upper_bound(failed, np.arange(20))
    assert alone == pytest.approx(upper_bound(1, 20))
    assert grouped_upper_bound(failed.repeat(8), np.arange(20).repeat(8)) == pytest.approx(alone)
