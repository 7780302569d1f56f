"""Basler and GenICam cameras: triggers, features, frame numbers and pixel formats."""

import itertools
import threading
from contextlib import nullcontext

import numpy as np
import pytest
from handmade import SIZE_HW, picture, write_model
from line.cameras import Basler, Genicam
from line.rig import BAD, FAULT, GOOD, PASS, REJECT, image, until

from linelens.core.errors import FrameError, SettingsError
from linelens.frames.view import View
from linelens.line.config import SourceConfig, load_config
from linelens.line.sources.base import SourceError
from linelens.line.sources.industrial import Grab, IndustrialCamera


class Scripted(IndustrialCamera):
    """A driver with the given features, whose frames have the given numbers."""

    errors = (EOFError,)

    def __init__(self, features=(), frame_ids=(), **settings):
        super().__init__(SourceConfig(address="scripted", **settings), View(size_hw=SIZE_HW))
        self.features, self._frame_ids = dict.fromkeys(features), list(frame_ids)

    def grabbing(self):
        return nullcontext()

    def can_set(self, feature):
        return feature in self.features

    def set(self, feature, text):
        self.features[feature] = text

    def grab(self):
        if not self._frame_ids:
            raise EOFError
        return Grab(self._frame_ids.pop(0), picture(GOOD))

    fire = has_backlog = check_link = lambda _: False


@pytest.mark.parametrize(
    ("frame_ids", "dropped"),
    [
        ([1, 2, 5], 2),
        ([65534, 65535, 1, 2], 0),
        ([65533, 3], 4),
        ([65535, 2], 1),
        ([65535, 65536, 65537], 0),
        ([0, 0, 0], 0),
        ([7, 2**64 - 1, 9], 0),
        ([7, None, 10], 1),
        ([100_000, 0], 1),
    ],
)
def test_frame_numbers_show_drops_even_where_gige_wraps(frame_ids, dropped):
    camera = Scripted(frame_ids=frame_ids)
    with pytest.raises(SourceError):
        camera.read(threading.Event())
    assert camera.inbox.counts()["dropped"] == dropped


@pytest.mark.parametrize(
    "features",
    [
        {"AcquisitionFrameRateEnable": "1", "AcquisitionFrameRate": "30.0"},
        {"AcquisitionFrameRateEnable": "1", "AcquisitionFrameRateAbs": "30.0"},
        {"AcquisitionFrameRate": "30.0"},
    ],
    ids=["ace USB", "ace GigE", "dart"],
)
def test_the_rate_is_set_under_the_names_that_the_camera_has(features):
    camera = Scripted(features, rate=30.0)
    camera.configure()
    assert camera.features == features


@pytest.fixture
def basler(tmp_path, cleanup):
    camera = Basler(tmp_path, cleanup)
    (camera.pictures / "1.png").write_bytes(image(BAD))
    return camera.source


@pytest.fixture
def viky(tmp_path, cleanup):
    return Genicam(tmp_path, cleanup).source


def with_features(source, **features):
    return source | {"features": source["features"] | features}


@pytest.mark.parametrize("pixel_format", ["Mono8", "RGB8Packed", "BayerRG8"])
def test_basler_runs_freely(basler, start, pixel_format):
    records = start(source=with_features(basler, PixelFormat=pixel_format)).web.at_least(4)[:4]
    assert [record["level"] for record in records] == pytest.approx([GOOD, BAD] * 2, abs=3)


def test_a_model_trained_on_raw_bayer_frames_gets_them_raw(basler, start, tmp_path):
    model = write_model(tmp_path / "raw.onnx", view=View(size_hw=SIZE_HW, source_hw=SIZE_HW, bayer="rggb"))
    line, shots = start(model=model, source=with_features(basler, PixelFormat="BayerRG8")), []
    assert line.web.at_least(1)[0]["level"] == pytest.approx(GOOD, abs=3)
    line.monitor.sources[0].deliver = shots.append
    assert until(lambda: shots)[0].frame.pixels.shape == SIZE_HW


def test_basler_takes_one_frame_per_trigger_and_a_failed_grab_is_a_fault(basler, start):
    line = start(source=basler | {"trigger": "software", "rate": None}, modbus={})

    def inspect(part):
        line.plc.wait("ready")
        line.plc.trigger(part)
        return line.plc.collect().verdict

    assert [inspect(1), inspect(2)] == [PASS, REJECT]
    line.monitor.sources[0]._camera.ForceFailedBufferCount.Value = 1
    line.monitor.sources[0]._camera.ForceFailedBuffer.Execute()
    assert inspect(3) == FAULT
    assert inspect(4) in (PASS, REJECT)
    assert [record["part_id"] for record in line.web.results()] == ["1", "2", "3", "4"]


@pytest.mark.parametrize("kind", ["basler", "viky"])
@pytest.mark.parametrize(
    ("features", "problem"),
    [({"Exposure": 5}, "cannot set Exposure to 5"), ({"Width": 10**6}, "cannot set Width to 1000000: Value")],
)
def test_a_wrong_feature_is_named(kind, features, problem, start, request):
    source = with_features(request.getfixturevalue(kind), **features)
    assert problem in start(source=source).web.at_least(1)[0]["reason"]


@pytest.mark.parametrize(
    ("settings", "problem"),
    [
        ({"address": "genicam"}, "name one as genicam:SERIAL (0, 1, 2)"),
        ({"address": "genicam:9"}, "only 0, 1, 2"),
        ({"trigger": "Line1"}, "cannot set TriggerMode to On"),
        ({"cti": __file__}, "does not load"),
    ],
)
def test_a_genicam_camera_that_cannot_be_used_says_why(viky, start, settings, problem):
    assert problem in start(source=viky | settings).web.at_least(1)[0]["reason"]


def test_without_a_driver_the_installed_ones_are_listed(viky, monkeypatch, tmp_path):
    (tmp_path / "vendor.cti").touch()
    monkeypatch.setenv("GENICAM_GENTL64_PATH", str(tmp_path))
    with pytest.raises(SettingsError, match=r"needs `cti`.*vendor\.cti"):
        load_config(source={"address": "genicam"})


def test_two_cameras_share_a_driver_and_one_restarts_without_the_other(viky, start, tmp_path):
    first = start(source=viky).web
    first.at_least(1)
    for run in range(2):
        source = with_features(viky, PixelFormat="RGBa8") | {"address": "genicam:1"}
        second = start(source=source, history={"folder": str(tmp_path / str(run))})
        assert second.web.at_least(1)[0]["level"] > 200
        second.stop()
    first.at_least(len(first.results()) + 3)
    assert first.results("event") == []


def test_a_genicam_frame_that_is_lost_or_incomplete_is_a_fault(viky, start):
    line = start(source=viky)
    line.web.at_least(1)
    acquirer, calls = line.monitor.sources[0]._acquirer, itertools.count()
    fetch = acquirer.try_fetch

    def lossy(**options):
        buffer, call = fetch(**options), next(calls)
        if call not in (0, 3):
            return buffer
        buffer.parent.queue_buffer(buffer)
        return fetch(**options | {"timeout": 60}) if call else None

    acquirer.try_fetch = lossy
    until(lambda: line.web.results("event"))
    reasons = [record["reason"] for record in line.web.results() if record["verdict"] == "fault"]
    assert reasons == ["the frame arrived incomplete", "1 dropped frame: the camera's frame numbers skip"]


def test_a_genicam_camera_that_could_not_be_told_to_stop_is_opened_again(viky, start, monkeypatch):
    line = start(source=viky)
    line.web.at_least(1)
    source = line.monitor.sources[0]
    acquirer = source._acquirer

    def unplugged(*_):
        raise source.errors[1]("Device removed")

    monkeypatch.setattr(acquirer._event_new_buffer_thread, "is_running", unplugged)  # the first step of stopping
    monkeypatch.setattr(acquirer, "try_fetch", lambda **_: unplugged())
    until(lambda: source._acquirer is not acquirer and line.web.health()["ready"])
    assert line.web.results("event")[0]["reason"].endswith("Device removed")


def packed(pixels, bits, style):
    """Bytes as the GenICam pixel format naming convention lays them out, written here without harvesters."""
    flat = [int(value) for value in pixels.ravel()]
    if style == "p":  # one stream of bits, lowest first
        return sum(value << bits * at for at, value in enumerate(flat)).to_bytes(len(flat) * bits // 8, "little")
    if style == "Packed":  # two pixels' high bytes, and their low bits between them
        low = bits - 8
        pairs = zip(flat[::2], flat[1::2], strict=True)
        return b"".join(bytes([a >> low, a % 2**low | b % 2**low << 4, b >> low]) for a, b in pairs)
    return pixels.astype("u1" if bits == 8 else "<u2").tobytes()


DEPTHS = [(8, ""), (10, ""), (12, ""), (16, ""), (10, "p"), (12, "p"), (10, "Packed"), (12, "Packed")]


@pytest.fixture
def unpack():
    return pytest.importorskip("linelens.line.sources.genicam").unpack


@pytest.mark.parametrize("padding", [0, 3])
@pytest.mark.parametrize(("bits", "style"), [*DEPTHS, (14, "")])
def test_mono_formats_keep_every_bit(unpack, bits, style, padding):
    pixels = np.random.default_rng(0).integers(0, 2**bits, (6, 8))
    data = b"".join(packed(row, bits, style) + b"\xff" * padding for row in pixels) + b"chunk data"
    found, depth = unpack(data, f"Mono{bits}{style}", (6, 8), padding)
    assert (found.tolist(), depth) == (pixels.tolist(), bits)


@pytest.mark.parametrize("tile", ["RGGB", "GRBG", "GBRG", "BGGR"])
@pytest.mark.parametrize(("bits", "style"), DEPTHS)
def test_bayer_formats_give_the_right_colours_to_the_edge(unpack, tile, bits, style):
    colour = {"R": 2**bits - 1, "G": 100, "B": 7}
    mosaic = np.tile(np.reshape([colour[letter] for letter in tile], (2, 2)), (3, 4))
    found, _ = unpack(packed(mosaic, bits, style), f"Bayer{tile[:2]}{bits}{style}", (6, 8))
    assert found.tolist() == [[list(colour.values())] * 8] * 6
    found, _ = unpack(packed(mosaic, bits, style), f"Bayer{tile[:2]}{bits}{style}", (6, 8), keep_mosaic=True)
    assert found.tolist() == mosaic.tolist()


@pytest.mark.parametrize(
    ("name", "order"),
    [("RGB8", "RGB"), ("BGR8", "BGR"), ("RGBa8", "RGBA"), ("BGRa8", "BGRA"), ("BGR12", "BGR"), ("RGB12p", "RGB")],
)
def test_colour_formats_give_rgb(unpack, name, order):
    pixels = np.tile(["ARGB".index(letter) for letter in order], (2, 4, 1))
    data = packed(pixels, 12 if "12" in name else 8, "p" if name.endswith("p") else "")
    assert unpack(data, name, (2, 4))[0].tolist() == [[[1, 2, 3]] * 4] * 2


def test_another_format_is_refused_by_name(unpack):
    with pytest.raises(FrameError, match="Coord3D_C16"):
        unpack(bytes(96), "Coord3D_C16", (6, 8))
