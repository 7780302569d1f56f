"""The page, in headless Chromium, on a 1024x600 touch screen with a keyboard."""

import csv
import re
import time
import zipfile

import cv2
import pytest
from handmade import TARGETS, picture, write_model, write_spot_model
from line.rig import BAD, GOOD, PATIENT, UNSURE, Plc, Web, image, program, until
from playwright.sync_api import expect, sync_playwright

from linelens.core.targets import Target
from linelens.line.config import load_config
from linelens.line.service import running

FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
MARKUP = "<img src=x onerror=alert(1)>"
LIMITED = (TARGETS[0], Target("level", low=100, high=200))


@pytest.fixture(scope="module")
def browser():
    expect.set_options(timeout=60_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program("chromium"), args=FLAGS)


@pytest.fixture
def page(browser):
    """Fails the test on a script error, a dialog, or a request to another host."""
    screen = {"viewport": {"width": 1024, "height": 600}, "has_touch": True, "timezone_id": "Pacific/Chatham"}
    with browser.new_context(**screen) as context:
        page, surprises = context.new_page(), []
        page.set_default_timeout(60_000)
        page.on("pageerror", lambda error: surprises.append(error))
        page.on("dialog", lambda dialog: surprises.append(dialog.message))
        page.on(
            "request", lambda sent: re.match(r"data:|(blob:)?http://127\.0\.0\.1:", sent.url) or surprises.append(sent)
        )
        yield page
    assert not surprises


def tap(page, name):
    """A deliberate tap: the page takes a quicker one for half of a double tap."""
    time.sleep(0.55)
    page.get_by_role("button", name=name, exact=True).tap()


def double_tap(page, name):
    time.sleep(0.55)
    box, touch = page.get_by_role("button", name=name).bounding_box(), page.context.new_cdp_session(page)
    point, now = {"x": box["x"] + box["width"] / 2, "y": box["y"] + 10}, time.time()
    for step, (kind, points) in enumerate([("touchStart", [point]), ("touchEnd", [])] * 2):
        touch.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points, "timestamp": now + 0.08 * step})
    time.sleep(0.3)


def brightness(page):
    """Of the live picture, as the browser has it."""
    return page.locator("#live-image").evaluate(
        """image => {
            const canvas = new OffscreenCanvas(1, 1).getContext("2d");
            canvas.drawImage(image, 0, 0, 1, 1);
            return canvas.getImageData(0, 0, 1, 1).data[0];
        }"""
    )


def test_the_live_screen_follows_the_line_and_never_keeps_a_stale_pass(start, page, tmp_path):
    line = start(model=write_model(tmp_path / "limited.onnx", targets=LIMITED))
    page.goto(line.url)
    expect(page.locator("#verdict")).to_have_text("Waiting")
    line.web.predict(BAD, MARKUP)
    expect(page.locator("#verdict")).to_have_text("reject")
    expect(page.locator("#reason")).to_contain_text(f"Part {MARKUP} · state is bad")
    expect(page.locator(".target.outside").last).to_contain_text("level · 100 to 200")
    expect(page.locator("#live-image")).to_have_js_property("naturalWidth", 48)
    for level in [UNSURE] * 19 + [GOOD] * 5:
        line.web.predict(level)
    expect(page.locator("#counts dd")).to_have_text(["5", "1", "19", "0", "20.0%"])
    expect(page.locator("#alarms")).to_contain_text("19 of the last 25 results need review")
    expect(page.locator("#verdict")).to_have_text("pass")
    line.monitor.live.latest().time -= 227
    expect(page.locator("#age")).to_have_text(re.compile(r"[34] min ago"))
    expect(page.locator("#verdict-panel")).to_have_css("background-color", "rgb(27, 34, 44)")
    line.stop()
    expect(page.locator("#verdict")).to_have_text("Offline")


def test_counts_and_recent_rejects_outlast_a_restart(start, page):
    one_shift = {"shifts": [time.strftime("%H:%M", time.localtime(time.time() - 3600))]}
    line = start(history=one_shift)
    page.goto(line.url)
    for number in range(10):
        line.web.predict(BAD, str(number))
        line.web.predict(GOOD)
    expect(page.locator("#stopped li:has(img)")).to_have_text(list("9876543210"))
    line.stop()
    page.goto(start(history=one_shift).url)
    expect(page.locator("#counts dd")).to_have_text(["10", "10", "0", "0", "50.0%"])
    expect(page.locator("#figures")).to_contain_text(f"frames since {one_shift['shifts'][0]}")
    page.locator("#stopped button").nth(2).tap()
    expect(page.locator("#detail-title")).to_have_text("reject Part 7")


def test_after_an_outage_the_page_is_ready_and_shows_no_old_verdict(start, page, folder):
    line = start(folder)
    page.goto(line.url)
    (folder / "a.png").write_bytes(image(GOOD))
    expect(page.locator("#verdict")).to_have_text("pass")
    away = folder.rename(folder.with_name("away"))
    expect(page.locator("#verdict")).to_have_text("Not ready")
    away.rename(folder)
    expect(page.locator("#verdict")).to_have_text("Ready")
    (folder / "b.png").write_bytes(image(BAD))
    expect(page.locator("#verdict")).to_have_text("reject")


def test_a_picture_without_a_trigger_is_never_shown_beside_a_parts_verdict(start, page):
    line = start(modbus={}, source={"free_running": True})
    page.goto(line.url)
    page.uncheck("#live-heat")
    line.plc.wait("ready")
    line.plc.trigger(7)
    line.web.predict(GOOD)
    line.plc.collect()
    line.web.predict(BAD)
    for _ in range(3):
        page.wait_for_event("response", lambda response: "api/status" in response.url)
    expect(page.locator("#reason")).to_have_text("Part 7")
    assert (page.text_content("#verdict"), brightness(page)) == ("pass", pytest.approx(GOOD, abs=15))
    page.select_option("#live-view", index=1)
    expect(page.locator("#reason")).to_contain_text("not a part")
    assert (page.text_content("#verdict"), brightness(page)) == ("reject", pytest.approx(BAD, abs=15))


def test_values_stay_whole_on_a_small_screen_with_alarms(start, page, tmp_path):
    targets = tuple(Target(name, low=0, high=500) for name in ("power", "travel speed", "depth of the pool"))
    line = start(model=write_model(tmp_path / "weld.onnx", targets=targets))
    line.web.predict(GOOD)
    line.monitor.live.alarms = lambda: {str(number): "a long alarm that fills a line " * 3 for number in range(3)}
    page.goto(line.url)
    expect(page.locator("#alarms li")).to_have_count(3)
    expect(page.locator(".target")).to_have_count(3)
    assert page.evaluate("() => [targets, document.body].every((box) => box.scrollHeight <= box.clientHeight)")


def test_findings_are_drawn_where_they_are(start, page, tmp_path):
    line, pixels = start(model=write_spot_model(tmp_path / "spots.onnx", mm_per_pixel=0.1)), picture(GOOD, (96, 128))
    pixels[20:30, 90:110] = 40
    [finding] = line.web.post("/predict", content=cv2.imencode(".png", pixels)[1].tobytes()).json()["findings"]
    page.goto(line.url)
    expect(page.locator("#live-pictures text")).to_have_text(f"pit {finding['length']:.3g} mm")
    frame, box = (page.locator(name).bounding_box() for name in ("#live-image", "#live-pictures rect"))
    scale = min(frame["width"] / 128, frame["height"] / 96)
    for axis, side, offset in (("x", "width", 100 - 64), ("y", "height", 25 - 48)):
        centre = box[axis] + box[side] / 2 - frame[axis] - frame[side] / 2
        assert centre / scale == pytest.approx(offset, abs=2)
    page.goto(f"{line.url}/#history")
    until(lambda: line.monitor.images.saved)
    tap(page, "Clear")
    expect(page.locator("#history")).to_have_attribute("aria-busy", "false")
    page.locator("#results button").tap()
    expect(page.locator("#detail-pictures text")).to_have_text(f"pit {finding['length']:.3g} mm")


@pytest.fixture
def gallery(start, page):
    """A monitor with four images to label, which the page shows."""
    line = start()
    for level in (BAD, UNSURE, BAD, BAD):
        line.web.predict(level)
    until(lambda: line.monitor.images.saved == 4)
    page.goto(line.url)
    page.tap("#tab-gallery")
    expect(page.locator("#cards li")).to_have_count(4)
    return line


def expect_labels(page, *labels):
    expect(page.locator("#cards p")).to_have_text(
        [re.compile("^re") if each is None else f"✓ {each}" for each in labels]
    )


def test_an_operator_labels_with_one_key_each_undoes_and_exports(gallery, page):
    for key in ("Enter", "2", "n"):
        page.keyboard.press(key)
    page.keyboard.type(MARKUP + "\n")
    page.keyboard.press("3")
    expect_labels(page, "bad", "ok", MARKUP, MARKUP)
    for key in ("Backspace", "ArrowLeft", "ArrowLeft", "1"):
        page.keyboard.press(key)
    expect_labels(page, "bad", "bad", MARKUP, None)
    page.keyboard.press("Backspace")
    expect_labels(page, "bad", "ok", MARKUP, None)
    with page.expect_download() as download:
        page.click("#export")
    with zipfile.ZipFile(download.value.path()) as dataset:
        rows = dataset.read("labels.csv").decode().splitlines()
    assert [row.split(",")[-1] for row in rows] == ["state", MARKUP, "ok", "bad"]


def test_everything_can_be_done_by_touch_and_a_double_tap_labels_one_image(gallery, page):
    double_tap(page, "ok")
    tap(page, "Confirm bad")
    expect_labels(page, "ok", "bad", None, None)
    page.fill("#new-name", "scrtach")
    tap(page, "Save")
    expect_labels(page, "ok", "bad", "scrtach", None)
    tap(page, "Remove the class scrtach")
    tap(page, "Remove")
    expect(page.locator("#classes button")).to_have_count(2)
    tap(page, "bad")
    expect_labels(page, "ok", "bad", None, "bad")
    tap(page, "Undo")
    page.locator("#cards li").first.tap()
    tap(page, "Remove label")
    expect_labels(page, None, "bad", None, None)
    assert [item["labels"] for item in gallery.web.get("/api/gallery?show=labelled").json()["items"]] == [
        {"state": "bad"}
    ]


def test_an_operator_corrects_a_value_and_the_log_says_who(gallery, page):
    page.fill("#who", "Shift lead")
    page.select_option("#target", "level")
    page.fill("#new-name", "1,250")
    page.keyboard.press("Enter")
    expect(page.locator("#notice")).to_contain_text("Not saved. 1,250 could mean 1.250 or 1250")
    page.select_option("#target", "state")
    expect(page.locator("#new-name")).to_have_value("")
    page.select_option("#target", "level")
    page.fill("#new-name", "0,0")
    page.keyboard.press("Enter")
    expect_labels(page, 0, None, None, None)
    page.tap("#tab-history")
    expect(page.locator("#log tbody tr").first).to_contain_text("Shift lead (127.0.0.1)labelresult 4: level is 0")


def test_a_label_that_is_not_saved_stays_and_says_why(gallery, page):
    gallery.stop()
    page.keyboard.type("12")
    expect(page.locator("#notice")).to_have_text("Not saved. The monitor does not answer.")
    expect(page.locator("#cards li").first).to_have_attribute("aria-selected", "true")
    expect_labels(page, None, None, None, None)


def test_a_notice_covers_no_alarm_and_goes_with_its_screen(gallery, page):
    gallery.stop()
    expect(page.locator("#alarms")).to_have_text("no connection to the monitor")
    page.clock.install()
    page.clock.pause_at(time.time() + 3600)  # so that the notice does not go by itself
    page.keyboard.type("1")
    expect(page.locator("#notice")).to_be_visible()
    notice, alarms = (page.locator(name).bounding_box() for name in ("#notice", "#alarms"))
    assert notice["y"] > alarms["y"] + alarms["height"]
    page.tap("#tab-live")
    expect(page.locator("#notice")).to_be_hidden()


def test_a_part_is_found_without_its_picture_and_the_export_is_the_filter_shown(start, page):
    line = start(history={"shifts": [time.strftime("%H:%M", time.localtime(time.time() - 3600))]})
    for number, level in enumerate([GOOD, GOOD, BAD, BAD, UNSURE] + [GOOD] * 55):
        line.web.predict(level, f"A{number}")
    page.goto(f"{line.url}/#gallery")
    for part_id, caption in (("A1", "Part A1 · 2"), ("B1", "No result has the part id B1")):
        page.fill("#part", part_id)
        page.keyboard.press("Enter")
        expect(page.locator("#chosen-caption")).to_contain_text(caption)
    page.tap("#tab-history")
    expect(page.locator("#shifts tbody td").nth(-1)).to_have_text("95.0%")
    expect(page.locator("#pareto tbody tr")).to_have_text(["bad20066.6%", "state is too close to call010100.0%"])
    tap(page, "Older results")
    expect(page.locator("#results tbody tr")).to_have_count(60)
    page.fill("[name=threshold]", "0,9")
    tap(page, "Try")
    expect(page.locator("#what-if-answer")).to_contain_text("stop 0 more, and let go 1")
    page.select_option("[name=verdict]", "reject")
    expect(page.locator("#found")).to_contain_text("2 pictures")
    page.locator("#shifts button").tap()
    with page.expect_download() as download:
        page.tap("#export-csv")
    assert "until=2" in download.value.url
    rows = list(csv.DictReader(download.value.path().read_text("utf-8-sig").splitlines()))
    assert [row["part_id"] for row in rows] == ["A2", "A3"]
    expect(page.locator("#results button").first).to_have_text(rows[1]["local_time"][:19].replace("T", " "))
    tap(page, "Clear")
    page.fill("[name=part_id]", "A1")
    page.keyboard.press("Enter")
    expect(page.locator("#results tbody tr")).to_have_text([re.compile("A1pass")])


def choose_file(page, name, path):
    with page.expect_file_chooser() as chooser:
        tap(page, name)
    chooser.value.set_files(path)


def test_a_swap_is_refused_or_asked_about_and_can_be_taken_back(start, page, tmp_path, model_path):
    page.goto(f"{start().url}/#models")
    (tmp_path / "bad.onnx").write_bytes(b"not a model")
    choose_file(page, "Swap model", tmp_path / "bad.onnx")
    expect(page.locator("#notice")).to_contain_text("The old model stays. bad.onnx is not a complete linelens model")
    for answer, running_then in (("Cancel", model_path.name), ("Use it", "next.onnx")):
        choose_file(page, "Swap model", write_model(tmp_path / "next.onnx", unfit="it passes few good parts"))
        expect(page.locator("#question")).to_contain_text("it passes few good parts")
        tap(page, answer)
        expect(page.locator("#identity")).to_have_text(running_then)
    double_tap(page, f"Go back to {model_path.name}")
    expect(page.locator("#identity")).to_have_text(model_path.name)
    page.tap("#tab-history")
    expect(page.locator("#log td:nth-child(3)")).to_have_text(["go back", "swap", "start"])


def test_a_shadows_disagreements_are_shown_and_it_is_promoted_in_one_step(start, page, tmp_path):
    line = start()
    page.goto(f"{line.url}/#models")
    strict = write_model(tmp_path / "strict.onnx", targets=(TARGETS[0], Target("level", high=170)))
    choose_file(page, "Try a model in the shadow", strict)
    until(lambda: line.monitor.station.slot().shadow or page.wait_for_timeout(20))
    assert [line.web.predict(level, str(level))["verdict"] for level in (GOOD, 185, BAD)] == ["pass", "pass", "reject"]
    expect(page.locator(".comparison")).to_contain_text("They disagree on 1 of 3 pictures")
    until(lambda: line.web.get("/api/gallery?show=disputed").json()["items"])
    page.get_by_text("See those pictures").tap()
    expect(page.locator("#chosen-outcome")).to_have_text("pass · Shadow model: reject level is over 170")
    page.tap("#tab-models")
    tap(page, "Promote")
    expect(page.locator("#identity")).to_have_text("strict.onnx")
    assert line.web.predict(185)["verdict"] == "reject"


def test_a_station_shows_every_camera_and_lets_the_page_choose_unless_the_plc_does(page, tmp_path, model_path, cleanup):
    models = dict.fromkeys(("top", "side"), str(model_path))
    config = load_config(
        cameras=[{"name": name, "free_running": True} for name in models],
        products=[{"number": 1, "name": "cap", "models": models}, {"number": 2, "name": MARKUP, "models": models}],
        **{"http": {"port": 0}, "modbus": {"port": 0}, "plc": PATIENT, "history": {"folder": str(tmp_path / "kept")}},
    )
    line = cleanup.enter_context(running(None, config, threads=1))
    web, plc = cleanup.enter_context(Web(line.url)), Plc(line.ports["modbus"])
    cleanup.callback(plc.client.close)
    page.goto(line.url)
    page.select_option("#product", MARKUP)
    until(lambda: line.monitor.station.product.number == 2 or page.wait_for_timeout(20))
    plc.wait("ready")
    plc.trigger(7)
    for camera, level in (("top", GOOD), ("side", BAD)):
        assert web.post("/predict", params={"camera": camera}, content=image(level)).json()["product"] == MARKUP
    expect(page.locator("#reason")).to_have_text("Part 7 · side: state is bad")
    expect(page.locator("#live-pictures span")).to_have_text(["top pass", "side reject"])
    expect(page.locator(".target span")).to_have_text(["top · state", "top · level", "side · state", "side · level"])
    plc.write(5, 1)
    expect(page.locator("#product")).to_be_disabled()
    expect(page.locator("#product")).to_have_value("cap")
    assert web.put("/api/product?product=2").status_code == 422
    until(lambda: line.monitor.images.saved == 2)
    page.tap("#tab-history")
    page.locator("#results button").tap()
    expect(page.locator("#detail-pictures span")).to_have_text(["side reject", "top pass"])
    page.keyboard.press("Escape")
    page.select_option("[name=kind]", "")
    expect(page.locator("#results tbody tr")).to_have_count(3)
    expect(page.locator("#found")).to_contain_text("1 part · yield 0.0%")
    page.select_option("[name=camera]", "top")
    expect(page.locator("#results tbody tr")).to_have_text([re.compile("toppass")])
    expect(page.locator("#log td:nth-child(3)")).to_have_text(["product", *["start"] * 4])
    plc.write(5, 9)
    expect(page.locator("#alarms")).to_contain_text("unknown product 9")
    expect(page.locator("#product")).to_have_value("")


def test_the_api_docs_open_offline_and_their_origin_cannot_reach_another_monitor(start, page, tmp_path):
    line, other = start(), start(history={"folder": str(tmp_path / "other")})
    page.goto(f"{other.url}/docs")
    expect(page.get_by_text("Judge one image")).to_be_visible()
    post = "url => fetch(url, {method: 'POST', body: 'x', mode: 'no-cors'}).catch(() => null)"
    for target in (line, other):
        page.evaluate(post, f"{target.url}/predict")
    assert (len(line.web.results()), len(other.web.results())) == (0, 1)
