"""The pages, in headless Chromium."""

import io
import json

import numpy as np
import pytest
from made import coco, collection, messages, photo, rectangle, rows, samples, save
from PIL import Image
from playwright.sync_api import expect

import camoseg
from camoseg.labels.index import Indexed, write_index
from camoseg.labels.mask_notes import mask_digest
from camoseg.labels.masks import read_mask_file, write_mask
from camoseg.labels.objects import Objects
from camoseg.report.thumbnails import thumbnail

ODD = "<img src=x onerror=alert(1)> #%.png"


@pytest.fixture
def page(browser):
    """It fails a test on any error, dialog, or request that is not for a file."""
    faults = []
    with browser.new_page() as page:
        page.on("console", lambda message: faults.append(message.text))
        page.on("pageerror", lambda error: faults.append(error))
        page.on("dialog", lambda dialog: faults.append(dialog.message))
        page.on("request", lambda r: r.url[:5] in ("file:", "data:") or faults.append(r.url))
        yield page
    assert not faults


def test_reading_a_runs_report(page, tmp_path, tiny, sighted_teacher):
    collection(tmp_path, 66, masks=range(20), boxes=[20, 21])
    save(tmp_path / "images" / ODD, photo(99)[0])
    labels = [tmp_path / "masks", tmp_path / "boxes.json"]
    camoseg.train(tmp_path / "images", labels, out=tmp_path / "run é", settings=tiny)
    first = {row["image"]: row for row in rows(tmp_path / "run é/labels/labels.csv")}
    page.goto(camoseg.review(tmp_path / "run é", open_browser=False).as_uri())
    expect(page.locator("h1")).to_contain_text("A good model: its masks overlap yours by")
    expect(page.locator("#limits")).to_contain_text("false alarms takes 5 empty images")
    expect(page.locator("#more-labels")).to_contain_text("of your labelled images had overlaps")
    expect(page.locator("tr", has_text="S-measure")).to_contain_text("likeness of structure")
    expect(page.locator(".terms dt")).to_have_text(["Doubt", "Not used"])
    expect(page.locator(".charts svg")).to_have_count(1)
    page.locator("#next button").click()
    command = "camoseg predict 'run é' images --out 'run é-found'"
    assert page.evaluate("getSelection().toString()") == command

    cards, names = page.locator("#gallery .card"), page.locator("#gallery .name")
    page.locator("#more").scroll_into_view_if_needed()
    expect(cards).to_have_count(67)
    doubts = [float(first[name]["doubt"]) for name in names.all_text_contents()]
    assert doubts == sorted(doubts, reverse=True)
    page.select_option("#used", "0")
    expect(cards).to_have_count(sum(row["used"] == "false" for row in first.values()))
    page.select_option("#used", "")

    page.select_option("#source", "box")
    expect(cards).to_have_count(2)
    page.select_option("#source", "model")
    odd = cards.filter(has_text=ODD)
    odd.locator(".picture").click()
    expect(page.locator("dialog img")).to_have_js_property("naturalWidth", 64)
    assert page.locator("dialog img").get_attribute("src").startswith("file:")
    page.keyboard.press("Escape")
    page.keyboard.press("f")
    expect(odd.locator(".area")).to_have_css("fill-opacity", "0.35")
    page.keyboard.press("o")
    expect(odd.locator(".line")).to_have_css("stroke", "none")

    # Closing the zoom leaves the focus on the last image that was shown.
    cards.first.focus()
    for key in ("z", "ArrowRight", "ArrowRight", "Escape"):
        page.keyboard.press(key)
    expect(cards.nth(2)).to_be_focused()
    assert str(tmp_path) not in (tmp_path / "run é" / "report.html").read_text("utf-8")


def listing(out, masks, source=lambda _: "model"):
    """The report of a folder of these masks, all on one plain photo, in order of falling doubt."""
    grey = np.full((*next(iter(masks.values())).shape, 3), 128, np.uint8)
    path = str(save(out.parent / "grey.png", grey))
    save(out / "camoseg.json", {})
    for name, mask in masks.items():
        save(out / "masks" / f"{name}.png", mask)
    write_index(
        out, [Indexed(n, f"{n}.jpg", path, source(i), 1 - i / 1000) for i, n in enumerate(masks)]
    )
    return camoseg.review(out, open_browser=False).as_uri()


@pytest.fixture(scope="module")
def long_gallery(tmp_path_factory):
    names = [*(f"frog-{number:03}" for number in range(399)), "pond/Forêt of Oz"]
    masks = dict.fromkeys(names, rectangle(9, 9, 30, 30))
    out = tmp_path_factory.mktemp("gallery") / "found"
    return listing(out, masks, lambda number: ("model", "box")[number % 2])


def test_searching_finds_images_that_have_no_card_yet(page, long_gallery):
    page.goto(long_gallery)
    names = page.locator("#gallery .name")
    assert names.count() < 100
    page.keyboard.press("/")
    page.keyboard.type("oz FORE\u0302")  # O, Z and F are shortcuts, and macOS splits accents
    expect(names).to_have_text(["pond/Forêt of Oz.jpg"])
    expect(page.locator("#count")).to_have_text("1 of 400")
    expect(page.locator("#review")).to_have_class("outlines")
    page.fill("#search", "frog-39")
    page.select_option("#source", "box")
    expect(names).to_have_text([f"frog-39{digit}.jpg" for digit in "1357"])
    page.fill("#search", "toad")
    expect(page.locator("#none")).to_be_visible()


def test_a_filter_starts_at_its_first_result_and_reaches_its_last(page, long_gallery):
    page.goto(long_gallery)
    cards = page.locator("#gallery .card")

    def scroll_to_the_end(count):
        page.wait_for_function(
            "n => (scrollTo(0, 1e9), document.querySelectorAll('#gallery .card').length == n)",
            arg=count,
        )

    scroll_to_the_end(400)
    page.select_option("#source", "box")
    expect(cards.first).to_contain_text("frog-001")
    expect(cards.first).to_be_in_viewport(ratio=1)
    toolbar = page.locator(".toolbar").bounding_box()
    assert cards.first.bounding_box()["y"] >= toolbar["y"] + toolbar["height"] - 1
    scroll_to_the_end(200)
    page.set_viewport_size({"width": 1280, "height": 9000})  # the end is always in view
    page.select_option("#source", "model")
    expect(cards).to_have_count(200)


def test_outlines_leave_small_and_thin_objects_in_view(page, tmp_path):
    size_hw = 300, 400
    masks = {
        "speck": rectangle(197, 147, 203, 153, size_hw),
        "crack": rectangle(50, 147, 350, 153, size_hw),
    }
    page.goto(listing(tmp_path / "found", masks))
    for picture in page.locator("#gallery .picture").all():
        pixels = np.asarray(Image.open(io.BytesIO(picture.screenshot())).convert("RGB"), int)
        is_line = pixels[..., 0] - pixels[..., 1] > 60
        row, column = np.array(is_line.shape) // 2
        assert (~is_line[row - 2 : row + 2, column]).sum() >= 2
        assert is_line[row - 14 : row, column].any()
        assert is_line[row : row + 14, column].any()


def test_no_object_is_too_small_to_be_shown():
    mask = rectangle(100, 100, 900, 900, (3000, 4000))
    mask[2000, 3000] = True
    made = thumbnail(Image.new("RGB", (400, 300)), Objects.of_regions(mask), {}, 24_000)
    assert [stroke.kind for stroke in made.strokes] == ["apart", "speck", "ring"]


def test_saved_decisions_are_still_read(run, tmp_path):
    images, found = run.parent / "images", tmp_path / "found"
    camoseg.predict(run, images, out=found)
    labels = [save(tmp_path / "b.json", coco({"000.png": [{"bbox": [9, 9, 20, 20]}]}))]
    digest = mask_digest(read_mask_file(found / "masks" / "001.png").mask > 0)
    listed = [
        {"image": f"{name}.png", "name": name, "mask": digest, "decision": decision}
        for name, decision in (("000", "reject"), ("001", "accept"), ("002", "empty"))
    ]
    document = {"camoseg_decisions": 1, "run": str(found), "images": listed}
    decisions = save(tmp_path / "decisions.json", document)

    read = samples(images, [*labels, decisions])
    assert [read[item["name"]].kind for item in listed] == ["unlabelled", "model", "empty"]
    assert "yields to" in messages(images, [decisions, *labels], severity="warning")[0]
    write_mask(found / "masks" / "001.png", photo(500)[1])
    assert "accepts another mask" in messages(images, decisions)[0]


def test_a_drawn_mask_outranks_a_decision_and_a_bad_one_is_named(tmp_path):
    images = collection(tmp_path, 2, masks=[0]) / "images"

    def decisions(*items):
        listed = [{"image": f"{n}.png", "name": n, "decision": decision} for n, decision in items]
        return save(tmp_path / "d.json", {"camoseg_decisions": 1, "run": "gone", "images": listed})

    labels = [tmp_path / "masks", decisions(("000", "reject"), ("001", "reject"))]
    assert [sample.kind for sample in samples(images, labels).values()] == ["mask", "unlabelled"]
    assert camoseg.check(images, labels, unlabelled_is_empty=True).rejected == 1
    assert "Put this file in its run" in messages(images, decisions(("001", "accept")))[0]
    assert "leads out of the run" in messages(images, decisions(("../001", "accept")))[0]
    assert "'maybe' is none of" in messages(images, decisions(("001", "maybe")))[0]


def test_comparing_predictions(page, tmp_path):
    collection(tmp_path, 3)
    for number in range(3):
        save(tmp_path / "<b>shifted" / f"{number:03}.png", np.roll(photo(number)[1], 4 * number))
    folders, report = [tmp_path / "truth", tmp_path / "<b>shifted"], tmp_path / "report.html"
    for images in (None, tmp_path / "images"):
        table = camoseg.compare(folders, tmp_path / "truth", report=report, images=images)
    assert table.scores["<b>shifted"] == camoseg.evaluate(folders[1], tmp_path / "truth")
    page.goto(report.as_uri())
    expect(page.locator("h3")).to_have_text(["002.png", "001.png", "000.png"])
    expect(page.locator(".card figcaption").nth(2)).to_contain_text("<b>shifted: IoU 0.")
    with pytest.raises(camoseg.CamosegError, match="not one of camoseg's"):
        camoseg.compare(folders, tmp_path / "truth", report=save(tmp_path / "mine.html", "mine"))


@pytest.mark.parametrize("has_blank_masks", [True, False])
def test_the_comparison_shows_misses_and_false_alarms(page, tmp_path, has_blank_masks):
    disc, blank = photo(0)[1], np.zeros_like(photo(0)[1])
    masks = {"truth": "ddd..", "shy": "d....", "bold": "dddd."}
    for folder, pattern in masks.items():
        for number, kind in enumerate(pattern):
            if kind == "d" or folder != "truth" or has_blank_masks:
                save(tmp_path / folder / f"{number}.png", disc if kind == "d" else blank)
    folders, report = [tmp_path / "shy", tmp_path / "bold"], tmp_path / "report.html"
    camoseg.compare(folders, tmp_path / "truth", report=report, unlabelled_is_empty=True)
    page.goto(report.as_uri())
    table = [row.locator("th, td").all_text_contents()[-3:-1] for row in page.locator("tr").all()]
    assert table == [["misses", "false alarms"], ["0.667", "0.000"], ["0.000", "0.500"]]
    expect(page.locator("#misses h3")).to_have_text(["1.png", "2.png"])
    expect(page.locator("#alarms h3")).to_have_text(["3.png"])
    expect(page.locator("#alarms .note")).to_contain_text("1 of 2 empty images")
    expect(page.locator("#worst h3")).to_have_text(["0.png"])


@pytest.mark.parametrize("most_bytes", [1200, 24_000])
def test_a_thumbnail_keeps_to_its_budget_whatever_it_shows(most_bytes):
    noise = np.random.default_rng(0).integers(0, 256, (600, 800, 3), np.uint8)
    made = thumbnail(
        Image.fromarray(noise),
        Objects.of_regions(noise[..., 0].repeat(9, 0).repeat(9, 1)[:600, :800] > 127),
        {},
        most_bytes,
    )
    assert (
        most_bytes / 4
        < len(json.dumps([made.webp, *(stroke.path for stroke in made.strokes)]))
        < most_bytes + 10
    )
