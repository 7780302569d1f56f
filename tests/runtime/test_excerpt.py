import numpy as np
import pytest
from handmade import picture
from samples import write_still, write_video

import linelens
from linelens.core.errors import SettingsError

WELD = [80] * 10 + [160] * 130 + [80] * 10


@pytest.fixture
def model(model_path):
    return linelens.load(model_path, threads=2)


@pytest.mark.parametrize(
    "options",
    [
        {"start": 10, "end": 139},
        {"start": "10", "end": -10},
        {"start": "0.1s", "end": "1,39 s"},
        {"start": "100ms", "end": "-0.1s"},
        {"start": "2ms", "end": "-.002s", "fps": 5000},
    ],
)
def test_run_in_and_run_out_are_left_out_of_each_video_but_not_of_stills(model, tmp_path, options):
    video = write_video(tmp_path / "a.avi", WELD)
    sources = [video, write_still(tmp_path / "b.png", 80), write_video(tmp_path / "c.avi", WELD)]
    results = list(model.stream(sources, **options))
    assert [result.frame for result in results] == [*range(10, 140), 0, *range(10, 140)]
    assert results[0].time_s == pytest.approx(10 / options.get("fps", 100))
    assert results[130].time_s is None
    assert [row["verdict"] for row in model.records(sources, per="file", **options)] == ["pass", "reject", "pass"]
    assert model.records(video, per="file")[0]["verdict"] == "reject"


@pytest.mark.parametrize("options", [{"end": 20}, {"end": -50}, {"end": "-0.5s"}, {"start": 140}])
def test_damage_counts_wherever_it_lies(model, tmp_path, options):
    video = write_video(tmp_path / "a.avi", [160] * 150)
    video.write_bytes(video.read_bytes()[: video.stat().st_size * 2 // 3])
    (row,) = model.records(video, per="file", **options)
    assert row["verdict"] == "fault"
    assert "cut short" in row["reason"]


def test_a_video_of_which_nothing_counts_is_a_fault(model, tmp_path):
    (result,) = model.stream(write_video(tmp_path / "a.avi", WELD), start=100, end=-50)
    assert (result.verdict, result.reason) == ("fault", "--start and --end leave none of the video's 150 frames")
    np.save(tmp_path / "b.npy", [picture(160)] * 9)
    (result,) = model.stream(tmp_path / "b.npy", start="1s")
    assert "--fps" in result.reason
    assert len(list(model.stream(tmp_path / "b.npy", start="1s", fps=4))) == 5


@pytest.mark.parametrize("options", [{"fps": 0}, {"start": -1}, {"start": 0.5}, {"start": 9, "end": 3}, {"end": "x"}])
def test_mistakes_are_named(model, options):
    with pytest.raises(SettingsError, match=f"--{next(iter(options))}"):
        model.stream([], **options)
