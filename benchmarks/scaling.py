"""Time and memory of `train` and `predict`, and the report's size, at 1,000 and 10,000 images.

The models are the tests' tiny ones, so that what grows with the number of images shows.
"""

import os
import shutil
import tempfile
from pathlib import Path

from measuring import Usage, camoseg, python
from photos import make_photos

COUNTS, MASKS, SIZE = (1_000, 10_000), 40, (256, 192)
TESTS = Path(__file__).resolve().parents[1] / "tests"
SAVE_MODELS = """
import pathlib, runpy, sys
runpy.run_path(sys.argv[1])["save_all"](pathlib.Path(sys.argv[2]))
"""


def measure(folder: Path, count: int, models: Path) -> dict[str, Usage]:
    os.environ["CAMOSEG_CACHE"] = str(folder / "cache")
    make_photos(folder, count, SIZE)
    (few := folder / "few").mkdir()
    for number in range(MASKS):
        shutil.copy(folder / f"masks/{number}.png", few)
    tiny = [f"student.encoder={models / 'dino'}", "student.size=56", "student.blocks=[2]"]
    tiny += [f"teacher.model={models / 'sam2'}", "teacher.size=64"]
    images, run, found = (folder / name for name in ("images", "run", "found"))
    options = ["--labels", few, "--out", run, *(f"--set={change}" for change in tiny)]
    usage = {
        "train": camoseg("train", images, *options, quiet=True),
        "predict": camoseg("predict", run, images, "--out", found, quiet=True),
    }
    camoseg("review", found, "--no-browser", quiet=True)
    print(f"report, {count:,} images: {(found / 'report.html').stat().st_size / 1e6:.1f} MB")
    return usage


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        python("-c", SAVE_MODELS, TESTS / "tiny_models.py", models := Path(scratch, "models"))
        fewer, more = (measure(Path(scratch, str(count)), count, models) for count in COUNTS)
    for job, (seconds, gigabytes) in more.items():
        print(
            f"{job}: {seconds:.0f} s, {seconds / fewer[job].seconds:.1f} times; "
            f"{gigabytes:.2f} GB, {gigabytes / fewer[job].gigabytes:.2f} times"
        )


if __name__ == "__main__":
    main()
