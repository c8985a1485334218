"""The pages, in headless Chromium."""

import json

import numpy as np
import pytest
from made import coco, collection, messages, photo, rows, samples, save
from PIL import Image
from playwright.sync_api import expect

import camoseg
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
    expect(page.locator("h1")).to_contain_text("overlap yours by")
    expect(page.locator(".lead")).to_contain_text("Beside a model trained on your masks alone")
    expect(page.locator(".charts svg")).to_have_count(2)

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
    expect(odd.locator("path")).to_have_css("fill-opacity", "0.35")
    page.keyboard.press("o")
    expect(odd.locator("path")).to_have_css("stroke", "none")

    # Closing the zoom leaves the focus on the last image that was shown.
    cards.first.focus()
    for key in ("z", "ArrowRight", "ArrowRight", "Escape"):
        page.keyboard.press(key)
    expect(cards.nth(2)).to_be_focused()
    expect(page.locator("button")).to_have_count(0)
    assert str(tmp_path) not in (tmp_path / "run é" / "report.html").read_text("utf-8")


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


@pytest.mark.parametrize("most_bytes", [1200, 24_000])
def test_a_thumbnail_keeps_to_its_budget_whatever_it_shows(most_bytes):
    noise = np.random.default_rng(0).integers(0, 256, (600, 800, 3), np.uint8)
    made = thumbnail(
        Image.fromarray(noise),
        Objects.of_regions(noise[..., 0].repeat(9, 0).repeat(9, 1)[:600, :800] > 127),
        {},
        most_bytes,
    )
    assert most_bytes / 4 < len(json.dumps([made.webp, *made.paths.values()])) < most_bytes + 10
