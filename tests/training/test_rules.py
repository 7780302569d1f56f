"""The parts of training that need no network."""

from itertools import count

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit, logit, softmax

from linelens.core.errors import SettingsError
from linelens.core.targets import Target
from linelens.evaluation.held_out import deciding_frame
from linelens.frames.view import View
from linelens.networks.base import Batch
from linelens.runtime.card import Card, FileRule
from linelens.runtime.checks.anomaly import tail_threshold
from linelens.runtime.checks.limits import fit_margin
from linelens.runtime.per_file import FileTally
from linelens.runtime.result import Result
from linelens.training.calibrating.thresholds import choose_band, class_offsets, temperature
from linelens.training.fitting import augment, schedule
from linelens.training.fitting.examples import Examples, epoch_order
from linelens.training.fitting.flaws import flawed
from linelens.training.fitting.freedoms import camera_is_free, find_freedoms
from linelens.training.fitting.objective import MixedLoss
from linelens.training.settings import resolve_settings

STATE = Target("state", ("bad", "ok"), ("ok",))


def test_options_override_the_file_which_overrides_the_recipe(tmp_path):
    (tmp_path / "s.toml").write_text(
        '\ufeffrecipe = "weld-paper"\nepochs = 3\nbatch_size = 8\nsize = "64x32"\n', "utf-8"
    )
    settings = resolve_settings(tmp_path / "s.toml", epochs="2", balance="-0.5", seed=None, good="ok", roi="1,2,30,40")
    assert (settings.model, settings.epochs, settings.batch_size) == ("mobilenetv2_100", 2, 8)
    assert (settings.size, settings.roi, settings.balance, settings.good) == ((64, 32), (1, 2, 30, 40), -0.5, ("ok",))


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"epocs": 3}, "Did you mean 'epochs'"),
        ({"size": "big"}, "HxW"),
        ({"minutes": 0}, "minutes"),
        ({"minutes": float("nan")}, "minutes"),
        ({"balance": "1.2.3"}, "balance"),
        ({"recipe": "weld"}, "weld-paper"),
        ({"max_escape": 5}, "max_escape"),
    ],
)
def test_bad_settings_are_named(options, words):
    with pytest.raises(SettingsError, match=words):
        resolve_settings(**options)


def test_loss_is_equation_1_and_skips_unknown_labels():
    outputs = torch.tensor([[0.0, 0.0, 1.0]] * 3)
    labels = torch.tensor([[1.0, 3.0], [np.nan, 3.0], [1.0, np.nan]])
    losses = MixedLoss((STATE, Target("power")), -1.0)(outputs, labels)
    assert losses.tolist() == pytest.approx(1.5 * np.array([0.1 * np.log(2) + 4, 4, 0.1 * np.log(2)]))


@pytest.mark.parametrize("slowdown", [0.0, 0.001])
def test_a_timed_schedule_repeats_from_its_step_count(monkeypatch, slowdown):
    clock = (0.1 * tick + slowdown * tick**2 for tick in count())
    monkeypatch.setattr(schedule.time, "monotonic", lambda: next(clock))
    timed, rates = schedule.Schedule(10_000, 50, constant=False), []
    while len(rates) < timed.total:
        rates.append(timed.factor(len(rates)))
    assert 100 < timed.total <= 500
    fixed = schedule.Schedule(timed.total, None, constant=False)
    assert rates == [fixed.factor(step) for step in range(timed.total)]


def test_rare_classes_get_an_equal_share_of_an_epoch():
    labels = (np.arange(300) >= 14).astype(np.float32)[:, None]
    order = epoch_order(Examples((STATE,), [], labels, np.arange(300)), np.arange(300), (0, 0), oversample=True)
    assert np.bincount(order, minlength=14)[:14].min() >= 10
    assert abs((order < 14).sum() - 150) <= 8


@pytest.mark.parametrize("strong", [False, True])
def test_safe_augmentation_keeps_a_corner_defect_and_its_mask_together(strong):
    torch.manual_seed(0)
    images = torch.zeros(16, 40, 40, 1, dtype=torch.uint8)
    images[:, 0, -1] = 200
    for _ in range(10):
        batch = augment.safe(Batch(images, torch.zeros(16, 1), None, images // 200), augment.Freedoms(), strong=strong)
        assert (batch.masks.sum((1, 2, 3)) == 1).all()
        assert torch.equal(batch.images > 70, batch.masks > 0)


@pytest.mark.parametrize("cue", ["spot", "side", "light", "offset"])
def test_an_augmentation_that_would_change_the_label_is_left_out(cue):
    random, labels = np.random.default_rng(0), np.arange(200) % 2
    images = random.normal(100, 4, (200, 32, 32, 1))
    for image, label in zip(images, labels, strict=True):
        if cue == "light":
            image *= 1 + 0.1 * label
        elif cue == "side":
            image[8:24, 4 + 16 * label : 12 + 16 * label] += 80
        elif cue == "offset":
            image[8:24, 6 + label : 14 + label] += 80
        else:
            image[14:18, 14:18] += 80 * label
    examples = Examples((STATE,), images.astype(np.uint8), labels[:, None].astype(np.float32), np.arange(200))
    freedoms = find_freedoms(examples)
    banned = {name for name, free in freedoms._asdict().items() if not free} - {"transpose"}
    assert banned == {"spot": set(), "side": {"mirror"}, "light": {"light"}, "offset": {"shift"}}[cue]


def test_a_flip_is_left_out_when_a_few_parts_are_mounted_backwards():
    labels = np.arange(900) >= 5
    images = np.random.default_rng(0).normal(100, 4, (900, 32, 32, 1))
    images[:, 8:24, 4:12] += 80
    images[~labels] = images[~labels, :, ::-1]
    examples = Examples((STATE,), images.astype(np.uint8), labels[:, None].astype(np.float32), np.arange(900))
    assert find_freedoms(examples)[:2] == (False, True)


def test_temperature_undoes_overconfidence():
    random = np.random.default_rng(0)
    logits = random.normal(0, 2, (5000, 3))
    truth = (random.random((5000, 1)) > softmax(logits, axis=1).cumsum(1)).sum(1)
    assert temperature(3 * logits, truth) == pytest.approx(3, rel=0.08)


@pytest.mark.parametrize(("grains", "free"), [((2, 3), False), ((3, 3), True)])
def test_the_camera_is_not_varied_when_grain_is_the_label(grains, free):
    random, labels = np.random.default_rng(0), np.arange(120) % 2
    images = np.stack([random.normal(120, grains[label], (64, 64, 1)) for label in labels]).astype(np.uint8)
    examples = Examples((Target("finish", ("a", "b")),), images, labels[:, None].astype(np.float32), np.arange(120))
    assert camera_is_free(examples, tone=True) == free


def test_offsets_give_a_rare_class_its_chance():
    random = np.random.default_rng(0)
    truth = (np.arange(4000) < 200).astype(int)
    odds = random.normal(4 * truth - 2, 2) - 3  # calibrated, but for the last term
    logits = np.column_stack([0 * odds, odds])
    assert np.diff(class_offsets(logits, truth, np.arange(4000)))[0] == pytest.approx(3, abs=0.3)
    assert 0 < np.diff(class_offsets(logits, truth, truth))[0] < 1.5  # one group of each says little


def test_intervals_cover_90_percent():
    errors = np.random.default_rng(0).standard_t(3, (2, 4000))
    assert np.mean(np.abs(errors[1]) <= fit_margin(errors[0])) == pytest.approx(0.9, abs=0.02)


def test_the_gap_between_good_and_bad_goes_to_review():
    band = choose_band(np.linspace(-9, -4, 100), np.linspace(4, 9, 20))
    assert expit(-4) < band.pass_below < 0.5 < band.reject_from < expit(4)


def test_rare_defects_are_not_all_passed():
    random = np.random.default_rng(0)
    good, bad = random.normal(-4, 1, 286), random.normal(-2, 1, 14)  # the network calls every part good
    band = choose_band(good, bad)
    assert np.mean(expit(bad) < band.pass_below) < 0.3 < np.mean(expit(good) < band.pass_below)


@given(*[st.lists(st.floats(-30, 30), min_size=1, max_size=40)] * 2)
def test_bands_are_ordered_and_never_pass_a_likely_defect(good, bad):
    band = choose_band(np.array(good), np.array(bad))
    assert 0 < band.pass_below <= min(0.5, band.reject_from) < 1


def test_flips_are_left_out_for_an_arrow_that_moves_about():
    random, labels = np.random.default_rng(0), np.arange(200) % 2
    images = random.normal(100, 4, (200, 64, 64, 1))
    for image, label, (top, left) in zip(images, labels, random.integers(4, 44, (200, 2)), strict=True):
        image[top : top + 16, left + 6 : left + 10] += 80
        image[top + 12 * label : top + 12 * label + 4, left : left + 16] = 180
    examples = Examples((STATE,), images.astype(np.uint8), labels[:, None].astype(np.float32), np.arange(200))
    assert find_freedoms(examples)[:3] == (True, False, False)


@given(st.lists(st.integers(-3, 3), min_size=1, max_size=60), st.integers(1, 6), st.sampled_from([0.05, 0.3]))
def test_calibration_stops_a_video_exactly_where_the_rule_does(odds, min_run, max_share):
    card = Card(network="", targets=(STATE,), view=View(size_hw=None), file_rule=FileRule(min_run, max_share))
    deciding = odds[deciding_frame(np.array(odds, float), card.file_rule)]
    for threshold, stopped in ((deciding, True), (deciding + 0.5, False)):
        tally = FileTally(card)
        for frame, one in enumerate(odds):
            tally.add(Result("reject" if one >= threshold else "pass", outputs={"state": "ok"}, frame=frame))
        assert (tally.close().result.verdict != "pass") == stopped


def test_one_stray_score_hardly_moves_the_band():
    random = np.random.default_rng(0)
    good, bad = random.normal(-2, 1.5, 200), random.normal(3, 2.5, 60)
    cuts = [logit(choose_band(good, np.append(bad, stray)).pass_below) for stray in np.linspace(-6, 6, 25)]
    assert np.ptp(cuts) < 0.5


@pytest.mark.parametrize("count", [20, 100, 1000])
@pytest.mark.parametrize("shape", ["normal", "gumbel"])
def test_the_anomaly_threshold_stops_about_2_percent_of_new_parts(count, shape):
    draw = getattr(np.random.default_rng(0), shape)
    new = draw(size=20_000)
    assert 0.008 < np.mean([np.mean(new > tail_threshold(draw(size=count))) for _ in range(200)]) < 0.03


def test_a_defect_filed_as_good_does_not_blind_the_anomaly_check():
    scores = np.random.default_rng(0).normal(1, 0.05, 100)
    assert tail_threshold(np.append(scores, 30)) < tail_threshold(scores) + 0.05


@given(st.integers(0, 10_000), st.sampled_from([(16, 16, 1), (33, 200, 3)]), st.sampled_from([np.uint8, np.float32]))
def test_a_synthetic_flaw_is_where_its_mask_is(seed, shape, dtype):
    picture = np.random.default_rng(seed).normal(120, 5, shape).astype(dtype)
    result, mask = flawed(picture, np.random.default_rng(seed))
    change = np.abs(result.astype(float) - picture).max(2, keepdims=True)
    assert result.dtype == dtype
    assert (change[mask > 0] > 18).all() and (change[mask == 0] < 22).all()
