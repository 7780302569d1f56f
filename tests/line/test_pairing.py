"""No part gets another's verdict: late, doubled, renamed and overwritten files, as the PLC sees them."""

import os
import threading
import time

import cv2
import numpy as np
import pytest
from handmade import picture
from line.rig import BAD, FAULT, GOOD, PASS, REJECT, image, until
from line.simulation import Line, simulate

from linelens.line.pairing.account import Account
from linelens.line.sources.folder import hot_folder, versions
from linelens.line.sources.folder.listing import Listing


@pytest.mark.parametrize("named", [False, True])
def test_on_a_simulated_line_only_strays_that_no_count_can_see_get_through(tmp_path, named):
    counts = simulate(tmp_path, 200, seed=1, named=named)
    allowed = {"own verdict", "fault", "fault, of a part with no trouble"}
    assert set(counts) <= (
        allowed if named else allowed | {"stray that came first", "stray that replaced a missing picture"}
    )
    assert counts["own verdict"] > 130


def test_the_simulation_finds_a_monitor_that_keeps_no_account(tmp_path, monkeypatch):
    monkeypatch.setattr(Account, "holds_ready", lambda *_: False)
    monkeypatch.setattr(Account, "owed", lambda *_: "")
    monkeypatch.setattr(Account, "pay", lambda *_: None)
    assert any(outcome.startswith("wrong") for outcome in simulate(tmp_path, 150, seed=1, named=False))


class Bench(Line):
    """The simulated line, driven by hand. Its clock is made up, so default settings are tried under any load."""

    def put(self, seconds, name, level, **options):
        (self.hot / name).parent.mkdir(exist_ok=True)
        self.write(seconds, self.hot / name, image(level, name[name.rindex(".") :], seed=next(self.serials), **options))

    def wait(self, seconds):
        ends = self.now + seconds
        while self.now < ends:
            self.step()

    def plc(self, **levels):
        self.now += 0.001
        self.monitor.handshake.write(**levels)
        self.step(0.001)

    @property
    def is_ready(self):
        return self.monitor.handshake.outputs().ready

    @property
    def alarm(self):
        return self.monitor.handshake.pairing_alarm()

    def begin(self, part, signal="trigger"):
        while not self.is_ready:
            self.step()
        self.plc(part_id=part, acknowledge=0, **{signal: 1})

    def collect(self):
        self.plc(trigger=0, gate=0)
        while not (block := self.monitor.handshake.outputs().block).valid:
            self.step()
        self.plc(acknowledge=1)
        self.reason = block.reason
        return block.verdict

    def run_in(self):
        """The first part waits for a second picture. These tests are about the later ones too."""
        for part in (901, 902):
            self.begin(part)
            self.put(0.05, f"part{part}_.png", GOOD)
            assert self.collect() == PASS

    def two_cameras(self, sides_s, between="/", cycle_s=0.0):
        """The verdicts of parts with a good top and a bad side, whose pictures come after these delays."""
        verdicts = []
        for part, side_s in enumerate(sides_s, 1):
            self.begin(part)
            began = self.now
            self.put(0.1, f"top{between}part{part}_.png", GOOD)
            self.put(side_s, f"side{between}part{part}_.png", BAD)
            verdicts.append(self.collect())
            self.wait(began + cycle_s - self.now)
        return verdicts

    def weld(self, part, good_s, bad_s=()):
        """The verdict of a weld of one second, whose files come so long after the gate has opened."""
        self.begin(part, "gate")
        for index, seconds in enumerate([*good_s, *bad_s]):
            self.put(seconds, f"part{part}_{index}.png", GOOD if index < len(good_s) else BAD)
        self.wait(1)
        return self.collect()

    def events(self):
        return self.monitor.history.query("SELECT part_id FROM results WHERE kind = 'event' AND part_id != ''")


@pytest.fixture
def bench(tmp_path, monkeypatch, request):
    line = Bench(tmp_path, 0, named=getattr(request, "param", False))
    monkeypatch.setattr(time, "perf_counter", lambda: line.now)
    monkeypatch.setattr(hot_folder, "_LOOK_WAIT_S", 0)
    line.start()
    line.plc(gate=0)
    yield line
    line.crash()


with_names = pytest.mark.parametrize("bench", [True], indirect=True)
with_and_without_names = pytest.mark.parametrize("bench", [False, True], indirect=True)


def test_ready_stays_down_with_an_alarm_until_a_late_picture_has_come(bench):
    bench.run_in()
    bench.begin(1)
    bench.put(1.6, "late.png", GOOD)
    assert bench.collect() == FAULT
    bench.wait(0.5)
    assert (bench.is_ready, bench.alarm) == (False, "the picture of part 1 has not come yet")
    bench.begin(2)
    bench.put(0.3, "next.png", BAD)
    assert (bench.collect(), bench.alarm) == (REJECT, "")


def test_a_missing_picture_is_given_up_after_late_s(bench):
    bench.begin(1)
    assert bench.collect() == FAULT
    bench.wait(4.9)
    assert not bench.is_ready
    bench.wait(1)
    assert (bench.is_ready, bench.alarm) == (True, "")


def test_a_plc_that_ignores_ready_gets_faults_while_the_camera_lags_a_part(bench):
    bench.run_in()
    for part in range(1, 12):
        began = bench.now
        bench.plc(part_id=part, trigger=1, acknowledge=0)
        bench.put(1.6, f"{part}.png", GOOD)
        assert bench.collect() == FAULT
        bench.wait(began + 1.5 - bench.now)


@pytest.mark.parametrize("waits_for_ready", [True, False])
def test_a_doubled_picture_never_serves_the_next_part(bench, waits_for_ready):
    bench.run_in()
    bench.begin(1)
    bench.put(0.05, "a.png", GOOD)
    bench.put(0.2, "a2.png", GOOD)
    assert bench.collect() == PASS
    bench.begin(2) if waits_for_ready else bench.plc(part_id=2, trigger=1, acknowledge=0)
    bench.put(0.25, "b.png", BAD)
    assert bench.collect() == (REJECT if waits_for_ready else FAULT)
    assert "too many" in bench.alarm


def test_a_stray_that_comes_first_is_named_and_does_not_carry_on(bench):
    bench.run_in()
    bench.begin(1)
    bench.put(0.03, "stray.png", GOOD)
    bench.put(0.25, "own.png", BAD)
    bench.collect()
    bench.begin(2)
    assert (bench.alarm, bench.events()) == ("a picture too many came for part 1: check that part", [("1",)])
    bench.put(0.25, "next.png", GOOD)
    assert bench.collect() == PASS


def test_a_temporary_file_keeps_its_date_when_it_is_renamed(bench):
    bench.run_in()
    bench.begin(1)
    bench.write(0.05, bench.hot / "a.tmp", image(GOOD))
    assert bench.collect() == FAULT
    bench.begin(2)
    bench.after(0.05, lambda: (bench.hot / "a.tmp").rename(bench.hot / "a.png"))
    bench.put(0.6, "b.png", BAD)
    assert bench.collect() == REJECT


@pytest.mark.parametrize(("bench", "verdict"), [(False, FAULT), (True, REJECT)], indirect=["bench"])
def test_two_cameras_in_one_hot_folder_never_pass_on_the_first_alone(bench, verdict):
    for part in range(1, 25):
        bench.begin(part)
        bench.put(0.05, f"top/part{part}_.png", GOOD)
        bench.put(0.2, f"side/part{part}_.png", BAD)
        assert bench.collect() == verdict
    assert bench.named or "[[cameras]]" in bench.reason


@with_and_without_names
@pytest.mark.parametrize("sides_s", [[0.7] * 8, [1.3] * 8, [1.1, 0.9] * 4])
@pytest.mark.parametrize(("between", "unseen"), [("/", 1), ("-", 3)])
def test_a_second_picture_that_keeps_coming_late_stops_the_passes(bench, sides_s, between, unseen):
    bench.run_in()
    assert PASS not in bench.two_cameras(sides_s, between, cycle_s=1.5)[unseen:]


@with_and_without_names
@pytest.mark.parametrize("between", ["/", "-"])
def test_a_second_camera_that_is_several_parts_behind_stops_the_passes(bench, between):
    assert PASS not in bench.two_cameras([1.3] * 14, between)[5:]


@with_names
def test_a_part_that_lacks_one_of_its_usual_pictures_is_a_fault(bench):
    assert bench.two_cameras([0.2, 0.2, 0.2, 60, 0.2]) == [REJECT, REJECT, REJECT, FAULT, REJECT]


def test_parts_pass_again_once_the_second_camera_is_gone(bench):
    bench.two_cameras([1.3] * 3, cycle_s=1.5)
    assert bench.two_cameras([60] * 5) == [FAULT, FAULT, FAULT, PASS, PASS]


@pytest.mark.parametrize(("folders", "verdict"), [("abababab", FAULT), ("aabaabaa", PASS), ("abcdefgh", PASS)])
def test_two_folders_that_got_the_earlier_files_in_turn_stop_even_the_first_part(bench, folders, verdict):
    bench.crash()
    for index, folder in enumerate(folders):
        bench.put(0.1 * index, f"{folder}/{index}.png", GOOD)
    bench.wait(1)
    bench.start()
    assert bench.two_cameras([1.3]) == [verdict]


@with_names
def test_a_part_id_that_repeats_does_not_take_the_earlier_parts_picture(bench):
    bench.begin(1)
    bench.put(1.6, "part1_a.png", GOOD)
    assert bench.collect() == FAULT
    bench.begin(1)
    bench.put(0.9, "part1_b.png", BAD)
    assert (bench.collect(), bench.is_ready) == (FAULT, False)
    bench.begin(1)
    bench.put(0.1, "part1_c.png", GOOD)
    assert bench.collect() == PASS


@with_names
def test_the_part_id_in_the_name_decides_and_ready_need_not_wait(bench):
    bench.begin(1)
    bench.put(1.2, "part1_.png", GOOD)
    assert (bench.collect(), bench.is_ready) == (FAULT, True)
    bench.begin(2)
    bench.put(0.1, "2.png", GOOD)
    bench.put(0.5, "part0002_.png", BAD)
    assert bench.collect() == REJECT
    bench.begin(3)
    bench.put(0.1, "3.png", GOOD)
    assert (bench.collect(), "finds no part id" in bench.reason) == (FAULT, True)


def test_a_file_from_before_the_trigger_does_not_serve_it(bench):
    bench.wait(0.1)
    (bench.hot / "earlier.png").write_bytes(image(GOOD))
    bench.begin(1)
    bench.put(0.1, "later.png", BAD)
    assert bench.collect() == REJECT


def test_a_video_serves_a_trigger_as_a_whole(bench):
    bench.begin(1)
    np.save(bench.hot / "part.npy", np.stack([picture(GOOD)] * 5 + [picture(BAD)] * 10))
    assert bench.collect() == REJECT


@pytest.mark.parametrize("name", ["latest.bmp", "latest.png"])
@pytest.mark.parametrize("apart_s", [0.01, 0.15])
def test_a_weld_whose_frames_overwrite_each_other_does_not_pass(bench, name, apart_s):
    bench.begin(1, "gate")
    for index in range(11):
        bench.put(0.01 + index * apart_s, name, BAD if index < 10 else GOOD)
    bench.wait(2.5)
    assert bench.collect() in (FAULT, REJECT)
    assert name.endswith(".png") or bench.monitor.camera().inbox.counts()["dropped"]


def test_a_weld_whose_frames_reuse_a_name_slowly_passes(bench):
    bench.begin(1, "gate")
    for index in range(4):
        bench.put(0.1 + 0.7 * index, "latest.bmp", GOOD)
    bench.wait(3)
    assert bench.collect() == PASS


def test_a_weld_with_a_file_that_was_deleted_unjudged_is_a_fault(bench):
    bench.begin(1, "gate")
    bench.put(0.1, "a.bmp", BAD)
    bench.after(0.3, (bench.hot / "a.bmp").unlink)
    bench.put(0.3, "b.bmp", GOOD)
    bench.wait(1)
    assert (bench.collect(), "1 dropped frame" in bench.reason) == (FAULT, True)


def test_a_weld_counts_files_that_come_just_after_it_and_waits_for_slow_ones(bench):
    bench.begin(1, "gate")
    bench.put(0.1, "a.png", GOOD)
    bench.wait(0.5)
    bench.write(0.1, bench.hot / "b.png", image(BAD)[:-80])
    bench.write(0.7, bench.hot / "b.png", image(BAD))
    assert bench.collect() == REJECT


@with_and_without_names
@pytest.mark.parametrize(("behind_s", "verdict"), [(0.5, REJECT), (0.9, FAULT)])
def test_a_weld_takes_its_last_files_from_a_camera_that_is_behind(bench, behind_s, verdict):
    assert bench.weld(1, [0.1, 0.9]) == PASS
    times_s = [behind_s + index / 10 for index in range(11)]
    assert bench.weld(2, times_s[:-2], times_s[-2:]) == verdict


@pytest.mark.parametrize(("last_s", "verdicts"), [(1.7, [REJECT] * 3), (2.4, [PASS, FAULT, FAULT])])
def test_files_that_keep_coming_after_their_welds_verdict_stop_the_passes(bench, last_s, verdicts):
    for part, verdict in enumerate(verdicts, 1):
        assert bench.weld(part, [0.1, 0.5], [last_s]) == verdict
        bench.wait(2)


def test_a_prompt_camera_gives_its_verdicts_without_a_wait(bench):
    bench.run_in()
    for part in range(1, 6):
        bench.begin(part)
        began = bench.now
        bench.put(0.05, f"{part % 2}/part{part}_.png", GOOD)
        assert (bench.collect(), bench.now - began < 0.1) == (PASS, True)
    bench.wait(1)
    began = bench.now
    assert (bench.weld(6, [0.1, 0.5, 0.98]), bench.now - began < 1.4) == (PASS, True)


def test_the_frames_of_a_weld_that_come_late_do_not_serve_the_next(bench):
    bench.begin(1, "gate")
    for index in range(20):
        bench.put(2 + index / 10, f"{index}.png", GOOD)
    bench.wait(0.5)
    assert bench.collect() == FAULT
    bench.begin(2, "gate")
    bench.wait(0.5)
    assert bench.collect() == FAULT


@pytest.mark.parametrize("suffix", [".bmp", ".tif", ".pgm"])
@pytest.mark.parametrize("restarts", [False, True])
def test_a_file_that_is_half_overwritten_is_not_judged(bench, suffix, restarts):
    plain = [cv2.IMWRITE_TIFF_COMPRESSION, 1] if suffix == ".tif" else []
    old, new = (cv2.imencode(suffix, picture(level), plain)[1].tobytes() for level in (GOOD, BAD))
    path, cut = bench.hot / f"latest{suffix}", len(new) - 1200
    bench.write(0.1, path, old)
    bench.wait(1)
    if restarts:
        bench.crash()
        bench.start()
    bench.write(0.1, path, new[:cut])
    bench.write(2, path, new[cut:], cut)
    bench.wait(3)
    assert bench.monitor.history.query("SELECT verdict FROM results") == [("pass",), ("reject",)]


def test_a_file_of_which_only_a_smooth_border_is_overwritten_is_not_judged(bench):
    old, new = picture(GOOD), picture(BAD)
    old[:8], old[-8:], new[:8], new[-8:] = 150, 150, 151, 151
    old, new = (cv2.imencode(".bmp", each)[1].tobytes() for each in (old, new))
    bench.write(0.1, bench.hot / "latest.bmp", old)
    bench.wait(1)
    bench.begin(1)
    bench.write(0.05, bench.hot / "latest.bmp", new[:-1400])
    assert bench.collect() == FAULT


def test_a_weld_takes_no_upload_of_another_part(start):
    line = start(modbus={})
    line.plc.open_gate(42)
    line.web.predict(GOOD, "7")
    line.plc.write(3, 0)
    assert line.plc.collect().verdict == FAULT
    assert [record["part_id"] for record in line.web.results()] == ["7", "42"]


def test_a_reused_name_counts_where_ctime_is_the_time_of_making(start, folder, monkeypatch):
    """As on Windows, where a copy also keeps the time of its original."""
    of = versions.Stamp.of
    monkeypatch.setattr(versions.Stamp, "of", lambda status: versions.Stamp(of(status).modified_ns, status.st_size, 1))
    (folder / "frame.png").write_bytes(image(GOOD))
    line = start(folder, modbus={})
    line.plc.wait("ready")
    line.plc.open_gate(4)
    (folder / "next.tmp").write_bytes(image(BAD))
    os.utime(folder / "next.tmp", (1e9, 1e9))
    (folder / "next.tmp").replace(folder / "frame.png")
    line.web.at_least(2)
    (folder / "other.png").write_bytes(image(GOOD))
    line.web.at_least(3)
    line.plc.write(3, 0)
    assert line.plc.collect().verdict == REJECT


def test_a_file_written_during_a_slow_look_serves_the_trigger(start, folder, monkeypatch):
    line, written, look = start(folder, modbus={}), threading.Event(), Listing.look
    line.plc.wait("ready")
    monkeypatch.setattr(Listing, "look", lambda *given, **how: written.wait(60) and look(*given, **how))
    line.plc.trigger(1)
    (folder / "part.png").write_bytes(image(GOOD))
    written.set()
    assert line.plc.collect().verdict == PASS


def test_ready_waits_for_the_files_from_before_the_start(start, folder):
    for index in range(500):
        (folder / f"{index}.png").write_bytes(image(GOOD))
    line = start(folder, modbus={})
    line.plc.wait("ready")
    assert line.monitor.history.last_id == 500


def test_a_free_running_camera_is_not_counted(start, folder):
    line = start(folder, source={"free_running": True}, modbus={})
    for part in (1, 2):
        line.plc.wait("ready")
        line.plc.trigger(part)
        for index in range(3):
            (folder / f"{part}-{index}.png").write_bytes(image(GOOD))
        assert line.plc.collect().verdict == PASS
        until(lambda: len(line.web.results()) == 3 * part)  # noqa: B023
    assert "pairing" not in line.web.health()["alarms"]
