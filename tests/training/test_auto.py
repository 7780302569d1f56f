import numpy as np
import pytest
from parts import part

import linelens
from linelens.core.targets import Target
from linelens.training.choice import errors, gap

TARGETS = (Target("state", ("bad", "ok"), ("ok",)),)


def compared(count, challenger_misses, holder_misses, groups=None):
    labels = (np.arange(count) % 2).astype(float)[:, None]

    def with_misses(misses):
        return errors(TARGETS, np.eye(2)[(np.arange(count) + (np.arange(count) < misses)) % 2], labels)

    groups = np.arange(count) if groups is None else groups
    return gap(with_misses(challenger_misses), with_misses(holder_misses), groups)


def test_a_tie_on_few_images_is_no_evidence():
    assert not compared(60, 0, 0).no_worse()
    assert compared(600, 1, 0).no_worse()
    assert not compared(600, 12, 0).no_worse()


def test_a_win_within_one_group_is_no_evidence():
    assert compared(600, 0, 60).clearly_better
    assert not compared(600, 0, 60, np.arange(600) // 60).clearly_better


def test_auto_lists_its_candidates_and_ships_the_patch_model_on_thin_evidence(parts, tmp_path):
    model = linelens.train(parts, tmp_path / "part.onnx", good="ok", targets="state", steps=40, threads=1)
    results = model.card.results
    assert [(row["candidate"].split()[0], row["chosen"]) for row in results["candidates"]] == [
        ("patches", "yes"),
        ("compact", ""),
    ]
    assert results["candidates"][0]["latency ms"] > 0
    assert "its twins" in results["agreement"] and "disagree" not in results["agreement"]
    assert model.card.weights_licence == "apache-2.0"
    assert [model.predict(part(500, spot=spot)).outputs["state"] for spot in (False, True)] == ["ok", "spot"]


def test_values_alone_go_to_networks_that_see_whole_images(parts, tmp_path):
    model = linelens.train(parts, tmp_path / "part.onnx", targets="radius_px", steps=3, folds=1, threads=1)
    tried = [row["candidate"].split()[0] for row in model.card.results["candidates"]]
    assert tried == ["mobilenetv3_small_100", "compact"]


@pytest.mark.parametrize("model", ["auto", "resnet18"])
def test_offline_it_says_how_to_supply_weights(parts, cli, tmp_path, model):
    done = cli("train", parts, "--model", model, env={"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(tmp_path / "empty")})
    assert done.returncode == 2
    assert "--weights model.safetensors" in done.stderr
    assert not (tmp_path / "part.onnx").exists()
