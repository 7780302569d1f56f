"""The page, in headless Chromium."""

import re
import zipfile

import pytest
from handmade import TARGETS, write_model
from line.rig import BAD, GOOD, UNSURE, program, until
from playwright.sync_api import expect, sync_playwright

from linelens.core.targets import Target

FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
MARKUP = "<img src=x onerror=alert(1)>"


@pytest.fixture(scope="module")
def browser():
    expect.set_options(timeout=60_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program("chromium"), args=FLAGS)


@pytest.fixture
def page(browser):
    """Fails the test on a script error, a dialog, or a request to another host."""
    with browser.new_context() as context:
        page, surprises = context.new_page(), []
        page.set_default_timeout(60_000)
        page.on("pageerror", lambda error: surprises.append(error))
        page.on("dialog", lambda dialog: surprises.append(dialog.message))
        page.on(
            "request", lambda sent: re.match(r"data:|(blob:)?http://127\.0\.0\.1:", sent.url) or surprises.append(sent)
        )
        yield page
    assert not surprises


def test_the_live_view_follows_the_line_and_never_keeps_a_stale_pass(start, page, tmp_path):
    model = write_model(tmp_path / "limited.onnx", targets=(TARGETS[0], Target("level", low=100, high=200)))
    line = start(model=model)
    page.goto(line.url)
    expect(page.locator("#verdict")).to_have_text("Waiting")
    line.web.predict(BAD, MARKUP)
    expect(page.locator("#verdict")).to_have_text("reject")
    expect(page.locator("#reason")).to_contain_text(f"Part {MARKUP} · state is bad")
    expect(page.locator(".target.outside").last).to_contain_text("level · 100 to 200")
    expect(page.locator("#live-image")).to_have_js_property("naturalWidth", 48)
    for level in [UNSURE] * 19 + [GOOD] * 5:
        line.web.predict(level)
    expect(page.locator("#counts dd")).to_have_text(["5", "1", "19", "0"])
    expect(page.locator("#figures dd").first).to_have_text("20.0%")
    expect(page.locator("#alarms")).to_contain_text("19 of the last 25 results need review")
    expect(page.locator("#verdict")).to_have_text("pass")
    line.stop()
    expect(page.locator("#verdict")).to_have_text("Offline")


def test_an_operator_labels_with_one_key_each_and_exports(start, page):
    line = start()
    for level in (BAD, UNSURE, BAD, BAD):
        line.web.predict(level)
    until(lambda: line.monitor.images.saved == 4)
    page.goto(line.url)
    page.click("#tab-gallery")
    expect(page.locator("#cards li")).to_have_count(4)
    for key in ("Enter", "2", "n"):
        page.keyboard.press(key)
    page.keyboard.type(MARKUP + "\n")
    expect(page.locator("#classes button")).to_have_count(3)
    page.keyboard.press("3")
    expect(page.locator("#cards p")).to_have_text(["✓ bad", "✓ ok", f"✓ {MARKUP}", f"✓ {MARKUP}"])
    page.keyboard.press("Backspace")
    with page.expect_download() as download:
        page.click("#export")
    with zipfile.ZipFile(download.value.path()) as dataset:
        rows = dataset.read("labels.csv").decode().splitlines()
    assert [row.split(",")[-1] for row in rows] == ["state", MARKUP, "ok", "bad"]


def test_the_page_swaps_the_model_and_explains_a_refusal(start, page, tmp_path):
    page.goto(start().url)
    (tmp_path / "bad.onnx").write_bytes(b"not a model")
    page.set_input_files("#model-file", tmp_path / "bad.onnx")
    expect(page.locator("#notice")).to_contain_text("The old model stays. bad.onnx is not a complete linelens model")
    page.set_input_files("#model-file", write_model(tmp_path / "next.onnx", network="next"))
    expect(page.locator("#identity")).to_contain_text("next.onnx")


def test_the_api_docs_open_offline_and_their_origin_cannot_reach_another_monitor(start, page, tmp_path):
    line, other = start(), start(history={"folder": str(tmp_path / "other")})
    page.goto(f"{other.url}/docs")
    expect(page.get_by_text("Judge one image")).to_be_visible()
    post = "url => fetch(url, {method: 'POST', body: 'x', mode: 'no-cors'}).catch(() => null)"
    for target in (line, other):
        page.evaluate(post, f"{target.url}/predict")
    assert (len(line.web.results()), len(other.web.results())) == (0, 1)
