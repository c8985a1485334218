"""Time the labelling page in Chromium, from each input to the frame that shows its result.

Clicks are timed while the server encodes new images and learns, with an empty cache. The large
folder holds links to a few photos. Needs playwright, and Chromium on the path.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from measuring import DATA, baseline
from PIL import Image
from playwright.sync_api import Page, sync_playwright

IMAGES, MASKS = DATA / "camo/train/images", DATA / "camo/train/masks"
CLICKS_PER_IMAGE = 5

# Resolves `window.elapsed` with the time from the next such event until the page is at rest.
STOPWATCH = """async (type) => {
  const { state } = await import("./state.js");
  const frame = () => new Promise(requestAnimationFrame);
  window.elapsed = new Promise((resolve) => addEventListener(type, async ({ timeStamp }) => {
    do await frame(); while (state.isMoving || state.sheet.pending);
    const shown = performance.now() - timeStamp;
    while (state.sheet.isProposing) await frame();
    resolve([shown, performance.now() - timeStamp]);
  }, { once: true }));
}"""
ON_SCREEN = """async ([x, y]) => {
  const { viewport } = await import("./viewport.js");
  const { left, top } = document.querySelector("#overlay").getBoundingClientRect();
  return [left + viewport.x + x * viewport.scale, top + viewport.y + y * viewport.scale];
}"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--images", type=int, default=20, help="To label.")
    parser.add_argument("--folder", type=int, default=50_000, help="Photos in the large folder.")
    parser.add_argument("--pause", type=float, default=1, help="Seconds between clicks.")
    parser.add_argument("--no-baseline", action="store_true")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch, sync_playwright() as driver:
        offline = ["--disable-background-networking", "--disable-component-update"]
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"), args=offline)
        page = browser.new_page(viewport={"width": 1360, "height": 820})
        page.set_default_timeout(600_000)
        times = labelling(page, Path(scratch), arguments.images, arguments.pause)
        first, ready = large_folder(page, Path(scratch), arguments.folder)
    for name, values in times.items():
        median, slow = np.percentile(values, (50, 95))
        print(f"{name}: median {median:.0f} ms, 95th percentile {slow:.0f} ms, of {len(values)}")
    print(
        f"first of {arguments.folder:,} photos: shown in {first:.1f} s, SAM loaded in {ready:.1f} s"
    )
    if not arguments.no_baseline:
        print(f"stock SAM-B, for a new image: {baseline('sam_b_labelling', IMAGES):.1f} s")


@contextmanager
def server(images: Path, scratch: Path, name: str) -> Iterator[str]:
    command = ["annotate", images, "--out", scratch / name, "--no-browser", "--port", "0"]
    environment = os.environ | {"CAMOSEG_CACHE": str(scratch / f"{name}-cache")}
    words = [sys.executable, "-m", "camoseg", *map(str, command)]
    with subprocess.Popen(words, stdout=subprocess.PIPE, text=True, env=environment) as process:
        try:
            yield process.stdout.readline().strip()
        finally:
            process.terminate()


def labelling(page: Page, scratch: Path, count: int, pause: float) -> dict[str, list[float]]:
    times = {"click": [], "save and open the next image": [], "the same, with its proposal": []}
    random = np.random.default_rng(0)
    with server(IMAGES, scratch, "labels") as address:
        page.goto(address)
        wait_for_sam(page)
        for _ in range(count):
            name = Path(page.locator("#name").text_content())
            with Image.open(MASKS / name.with_suffix(".png")) as mask:
                inside = np.argwhere(np.array(mask.convert("L")) > 127)[:, ::-1] + 0.5
            for point in random.choice(inside, CLICKS_PER_IMAGE).tolist():
                time.sleep(pause)
                page.evaluate(STOPWATCH, "pointerup")
                page.mouse.click(*page.evaluate(ON_SCREEN, point))
                times["click"].append(page.evaluate("elapsed")[0])
            time.sleep(pause)
            page.evaluate(STOPWATCH, "keydown")
            page.keyboard.press("Enter")
            for key, value in zip([*times][1:], page.evaluate("elapsed"), strict=True):
                times[key].append(value)
    return times


def large_folder(page: Page, scratch: Path, count: int) -> tuple[float, float]:
    """Seconds from the start until the first photo shows, and until SAM is loaded."""
    (folder := scratch / "large").mkdir()
    copies = [Path(shutil.copy(photo, scratch)) for photo in sorted(IMAGES.iterdir())[:50]]
    for number in range(count):
        (folder / f"IMG_{number:05}.jpg").hardlink_to(copies[number % len(copies)])
    start = time.perf_counter()
    with server(folder, scratch, "large-labels") as address:
        page.goto(address)
        page.locator("#status").wait_for()
        shown = time.perf_counter() - start
        wait_for_sam(page)
        return shown, time.perf_counter() - start


def wait_for_sam(page: Page) -> None:
    page.locator("#hint", has_text="Drag a box").wait_for()


if __name__ == "__main__":
    main()
