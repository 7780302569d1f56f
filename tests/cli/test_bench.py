import json

from samples import write_video


def test_bench_on_noise_and_on_a_video(cli, model_path, tmp_path):
    assert "32x48 image" in cli("bench", model_path, "--seconds", 0.02).stdout
    video = write_video(tmp_path / "a.avi", [160] * 5)
    figures = json.loads(cli("bench", model_path, video, "--seconds", 0.02, "--json").stdout)
    assert 0 < figures["latency_ms"]["median"] <= figures["latency_ms"]["p99"] <= figures["latency_ms"]["max"]
    assert set(figures["frames_per_s"]) == {"from_memory", "from_files", "decoding_alone"}


def test_faults_are_not_timed(cli, model_path, tmp_path):
    (tmp_path / "a.png").write_text("not an image")
    done = cli("bench", model_path, "a.png")
    assert done.returncode == 2
    assert "Cannot time" in done.stderr
