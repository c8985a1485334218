"""The page, in headless Chromium, on the real server."""

import shlex
import subprocess
import sys
from contextlib import contextmanager
from urllib.parse import urlsplit

import numpy as np
import pytest
from made import photo, rectangle, samples, save
from playwright.sync_api import expect

import camoseg
from camoseg.annotation.label import Label
from camoseg.annotation.server import listen, serving
from camoseg.imaging.geometry import extent, mask_iou
from camoseg.runs.verdict import Verdict

ODD = "<img src=x onerror=alert(1)> #%.png"

expect.set_options(timeout=30_000)


class Tab:
    """A person's tab. Points are in the image's pixels."""

    def __init__(self, page):
        self.page, self.find = page, page.locator

    def settle(self):
        self.page.evaluate("new Promise(requestAnimationFrame)")
        expect(self.find("body")).to_have_attribute("data-busy", "false")

    def press(self, *keys):
        for key in keys:
            self.page.keyboard.press(key)
            self.settle()

    def reload(self):
        self.page.reload()
        self.settle()

    def at(self, x, y):
        view, stage = self.viewport(), self.find("#overlay").bounding_box()
        return tuple(stage[a] + view[a] + v * view["scale"] for a, v in (("x", x), ("y", y)))

    def viewport(self):
        return self.page.evaluate("import('./viewport.js').then((m) => m.viewport)")

    def click(self, x, y, **options):
        self.page.mouse.click(*self.at(x, y), **options)
        self.settle()

    def drag(self, x0, y0, x1, y1):
        start, stop, mouse = self.at(x0, y0), self.at(x1, y1), self.page.mouse
        mouse.move(*start)
        mouse.down()
        mouse.move(*stop, steps=2)
        mouse.up()
        self.settle()

    def brush(self, y=10):
        self.press("b")
        self.drag(10, y, 50, y)

    @property
    def name(self):
        return self.find("#name").text_content()

    @property
    def label(self):
        script = "import('./state.js').then((m) => m.state.sheet.toJson())"
        return Label.from_json(self.page.evaluate(script))

    @property
    def mask(self):
        return self.label.area().mask()


@pytest.fixture
def tabs(browser):
    """Opens tabs of one browser. Any error, dialog or request to another host fails the test."""
    faults = []

    def on_dialog(dialog):
        faults.extend([dialog.message] * (dialog.type != "beforeunload"))
        dialog.accept()

    def opened(address):
        page = context.new_page()
        page.on("pageerror", lambda error: faults.append(error))
        page.on("dialog", on_dialog)
        page.on(
            "request", lambda r: urlsplit(r.url).hostname == "127.0.0.1" or faults.append(r.url)
        )
        page.goto(address)
        (tab := Tab(page)).settle()
        return tab

    with browser.new_context(viewport={"width": 1000, "height": 640}, has_touch=True) as context:
        yield opened
    assert not faults


@pytest.fixture
def served(sitting):
    @contextmanager
    def serve(*arguments, **options):
        with (
            listen(0) as listener,
            sitting(*arguments, background=True, **options) as annotator,
            serving(annotator, listener) as address,
        ):
            yield address

    return serve


def truth(tab):
    return photo(int(tab.name[:3]))[1]


def test_from_no_labels_to_a_trained_model(tabs, served, images, tmp_path):
    with served() as address:
        tab = tabs(address)
        tab.find("[data-action=training]").first.click()
        tab.find("#start").click()
        expect(tab.find("#outcome")).to_contain_text("Save a label with an object first")
        tab.press("Escape")
        drawn = tab.name
        tab.drag(*extent(truth(tab)))
        assert mask_iou(tab.mask, truth(tab)) > 0.85
        tab.press("Enter")
        expect(tab.find("#saving")).to_have_text(f"✓ Saved {drawn}")

        expect(tab.find("#status")).to_have_text("Proposed")
        accepted = tab.name
        assert mask_iou(tab.mask, truth(tab)) > 0.7
        tab.press("Enter")
        expect(tab.find("#accepted strong")).to_have_text("1 of 1")
        read = samples(images, tmp_path / "labels")
        assert (read[drawn[:3]].kind, read[accepted[:3]].kind) == ("mask", "model")

        tab.find("#train-button").click()
        tab.find("#start").click()
        tab.find("#stop").click()
        expect(tab.find("#outcome")).to_contain_text("was stopped")
        command = shlex.split(tab.find("#command").text_content())
        assert command[:5] == [
            "camoseg",
            "train",
            str(images),
            "--labels",
            str(tmp_path / "labels"),
        ]
        tab.find("#start").click()
        expect(tab.find("progress")).to_be_visible()
        expect(tab.find("#outcome")).to_contain_text("has finished", timeout=300_000)
        run = camoseg.load(command[command.index("--out") + 1])
        shown = (tab.find(part).text_content() for part in ("#headline", "#verdict"))
        assert " ".join(shown).split() == str(Verdict.of(run.evidence)).split()

        tab.press("Escape", "s")
        expect(tab.find("#proposer")).to_have_text("from the trained model")
        assert mask_iou(tab.mask, truth(tab)) > 0.7
        tab.press("Enter")
        expect(tab.find("#finished")).to_be_visible()


def test_tools_classes_and_undo(tabs, served, images, tmp_path):
    with served(classes="frog") as address:
        tab = tabs(f"{address}#1")
        row, column = np.argwhere(truth(tab)).mean(axis=0).astype(int).tolist()
        tab.click(column, row)
        whole = tab.mask
        tab.click(column + 0.5, row + 0.5, button="right")
        assert whole[row, column]
        assert not tab.mask[row, column]
        tab.press("Control+z")
        assert (tab.mask == whole).all()

        tab.press("Escape")
        tab.find("#new-class").press_sequentially("<b>snail\n")  # s, n and Enter are keys too
        expect(tab.find("#classes button")).to_have_text(["frog1", "<b>snail2"])
        tab.brush(y=2.5)
        tab.press("e")
        tab.drag(30.5, 0, 30.5, 5)
        tab.press("i")
        tab.drag(2, 45.5, 60, 45.5)
        tab.press("Control+z", "Control+Shift+z", "Enter")
    sample = samples(images, tmp_path / "labels")["000"]
    objects = sample.objects()
    assert objects.classes == ("frog", "<b>snail")
    assert objects.numbers[2, [20, 30, 40]].tolist() == [2, 0, 2]
    assert sample.mask()[45, 30] == 255


def test_keys_never_decide_by_accident(tabs, served, images, tmp_path):
    save(images / ODD, photo(9)[0])
    with served() as address:
        tab = tabs(f"{address}#1")
        tab.press("Enter")
        expect(tab.find("#hint")).to_contain_text("There is no object to save")
        tab.brush()
        tab.press("n")
        expect(tab.find("#hint")).to_contain_text("Delete them before")
        tab.press("Delete")
        tab.page.keyboard.down("n")
        tab.settle()
        tab.page.keyboard.down("n")  # held down
        tab.settle()
        tab.page.keyboard.up("n")

        tab.press("g")
        cards = tab.find("#cards button")
        expect(cards).to_have_count(5)
        tab.find("#status-filter").focus()
        tab.press("n")  # chooses "Nothing here" in the filter
        expect(cards).to_have_text(["000.pngNothing here"])
        tab.find("#status-filter").select_option("")
        tab.find("#search").press_sequentially("ONERROR src\n")
        expect(cards).to_have_text([f"{ODD}To do"])
        cards.click()
        expect(tab.find("#name")).to_have_text(ODD)
        tab.press("g", "Tab", "Escape")
        assert tab.name == ODD
        expect(tab.find("#progress")).to_have_text("1 of 5 labelled")


def test_touch_and_zoom_on_a_large_photo(tabs, served, tmp_path):
    speck = rectangle(1500, 1000, 1540, 1040, (2000, 3000))
    pixels = np.where(speck[..., None], np.uint8([240, 40, 40]), np.uint8(40))
    with served(save(tmp_path / "large.jpg", pixels)) as address:
        tab = tabs(address)
        tab.page.set_viewport_size({"width": 768, "height": 1024})
        tab.settle()
        tab.settle()
        (x, y), before = tab.at(1520, 1020), tab.viewport()["scale"]
        touch = tab.page.context.new_cdp_session(tab.page)
        with tab.page.expect_response(lambda response: "/tiles/0/2/1" in response.url):
            for kind, reach in (("touchStart", 20), ("touchMove", 100), ("touchMove", 240)):
                fingers = [{"x": x - reach, "y": y, "id": 0}, {"x": x + reach, "y": y, "id": 1}]
                touch.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": fingers})
            touch.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})
        assert tab.viewport()["scale"] == pytest.approx(12 * before, rel=0.05)
        assert not tab.label.shapes
        tab.page.touchscreen.tap(*tab.at(1520, 1020))
        expect(tab.find("#objects li")).to_have_count(1)
        assert mask_iou(tab.mask, speck) > 0.7
        tab.find("#brightness").fill("1")
        expect(tab.find("#photo")).to_have_css("filter", "brightness(2) contrast(1)")
        expect(tab.find("#save")).to_be_in_viewport(ratio=1)


def test_a_reload_a_second_tab_and_a_failed_save_lose_nothing(tabs, served, images, tmp_path):
    with served() as address:
        first = tabs(f"{address}#1")
        first.brush(y=10)
        expect(first.find("#saving")).to_have_text("Draft kept")
        second = tabs(f"{address}#1")
        mine = first.mask
        assert (second.mask == mine).all()
        second.brush(y=30)
        second.press("Enter")

        first.reload()
        expect(first.find("#alert")).to_contain_text("saved from elsewhere")
        assert (first.mask == mine).all()
        assert samples(images, tmp_path / "labels")["000"].mask()[30].any()
        first.page.get_by_text("Keep mine").click()
        expect(first.find("#saving")).to_have_text("Draft kept")

        (tmp_path / "labels").rename(tmp_path / "away")
        first.press("Enter")
        expect(first.find("#saving")).to_have_text("Not saved")
        expect(first.find("#alert")).to_contain_text("has moved")
        assert first.name == "000.png"
        (tmp_path / "away").rename(tmp_path / "labels")
        first.page.get_by_text("Try again").click()
        expect(first.find("#saving")).to_have_text("✓ Saved 000.png")
    assert (samples(images, tmp_path / "labels")["000"].mask() == mine).all()


def test_a_stale_tab_does_not_replace_the_draft_of_a_closed_tab(tabs, served):
    with served() as address:
        stale, other = tabs(f"{address}#1"), tabs(f"{address}#1")
        other.brush(y=10)
        other.brush(y=20)
        expect(other.find("#saving")).to_have_text("Draft kept")
        other.reload()
        expect(other.find("#saving")).to_have_text("Draft kept")
        theirs = other.mask
        other.page.close()
        stale.press("n")
        expect(stale.find("#alert")).to_contain_text("edited from elsewhere", timeout=5000)
        stale.page.get_by_text("Show the other").click()
        expect(stale.find("#status")).to_have_text("Unfinished")
        assert (stale.mask == theirs).all()


def test_trying_again_after_a_save_does_not_decide_on_the_next_image(tabs, served):
    with served() as address:
        tab = tabs(f"{address}#1")
        held = []
        tab.page.route("**/api/state", lambda route: held.append(route))
        tab.page.keyboard.press("n")
        expect(tab.find("#name")).not_to_have_text("000.png")
        for route in held:
            route.abort()
        tab.settle()
        expect(tab.page.get_by_text("Try again")).to_have_count(0, timeout=1000)


def test_edits_to_a_saved_label_can_be_discarded_later(tabs, served):
    with served() as address:
        tab = tabs(f"{address}#1")
        tab.brush(y=10)
        saved = tab.mask
        tab.press("Enter", "ArrowLeft")
        tab.brush(y=30)
        tab.press("ArrowRight", "ArrowLeft")
        assert tab.mask[30].any()
        tab.page.evaluate("window.confirm = () => true")
        tab.page.get_by_text("Discard edits").click()
        expect(tab.find("#status")).to_have_text("Drawn")
        assert (tab.mask == saved).all()


def test_a_killed_command_and_a_moved_folder_lose_nothing(tabs, images, tmp_path, settings):
    @contextmanager
    def command(out, port):
        arguments = ["annotate", images, "--out", out, "--no-browser", "--port", port]
        arguments += [f"--set={key}={value}" for key, value in settings.items()]
        words = [sys.executable, "-m", "camoseg", *map(str, arguments)]
        with subprocess.Popen(words, stdout=subprocess.PIPE, text=True) as process:
            try:
                yield process.stdout.readline().strip()
            finally:
                process.kill()

    with command(tmp_path / "labels", 0) as address:
        tab = tabs(f"{address}#1")
        tab.brush(y=10)
        saved = tab.mask
        tab.page.keyboard.press("Enter")
        expect(tab.find("#saving")).to_have_text("✓ Saved 000.png")
        expect(tab.find("#name")).not_to_have_text("000.png")
        place = urlsplit(tab.page.url).fragment
    tab.brush(y=40)
    expect(tab.find("#alert")).to_contain_text("Not saved. camoseg annotate cannot be reached")
    unsent = tab.mask
    tab.page.close()

    (tmp_path / "labels").rename(tmp_path / "moved")
    assert (samples(images, tmp_path / "moved")["000"].mask() == saved).all()
    with command(tmp_path / "moved", urlsplit(address).port) as restarted:
        assert restarted != address
        tab = tabs(f"{restarted}#{place}")
        assert (tab.mask == unsent).all()
        expect(tab.find("#progress")).to_have_text("1 of 4 labelled")
