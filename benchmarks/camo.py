"""Train on CAMO with the given labels, then score at full size. Run it again to resume.

Settings are chosen with `--score val`, which leaves those images out of training. `--score test`
is for final figures. `--timed` starts from an empty cache, times the baselines too, compresses the
model, and trains again with true masks for the ten most doubted labels.
"""

import argparse
import csv
import os
import shutil
import sys
from pathlib import Path

from measuring import DATA, baseline, camoseg

TRAIN, TEST = DATA / "camo/train", DATA / "camo/test"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("labels", help="under camo/train, such as masks-40 or boxes.json")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--score", choices=["val", "test"], default="val")
    parser.add_argument("--timed", action="store_true")
    arguments, passed_on = parser.parse_known_args()
    out = arguments.out.resolve()
    if arguments.timed:
        if out.exists():
            sys.exit("A timed run needs a new --out.")
        os.environ["CAMOSEG_CACHE"] = str(out / "cache")
    out.mkdir(parents=True, exist_ok=True)

    images, unseen, truth = TRAIN / "images", TEST / "images", TEST / "masks"
    if arguments.score == "val":
        held = set((TRAIN / "val.txt").read_text().split())
        paths = sorted(path for path in images.iterdir() if path.name not in held)
        images, unseen, truth = out / "train.txt", TRAIN / "val.txt", out / "truth"
        images.write_text("".join(f"{path}\n" for path in paths))
        truth.mkdir(exist_ok=True)
        for name in (Path(name).with_suffix(".png") for name in held):
            (truth / name).unlink(missing_ok=True)
            (truth / name).symlink_to(TRAIN / "masks" / name)

    labels = TRAIN / arguments.labels
    train = "train", images, "--labels", labels, *passed_on
    before = time_baselines(arguments.timed * ["sam_b_encoding"], images)
    first = camoseg(*train, "--out", out / "run")
    print(f"train: {first.seconds:.0f} s, {first.gigabytes:.2f} GB", flush=True)
    compare(first.seconds, images, before)
    before = time_baselines(arguments.timed * ["dinov2_small", "fcl_cod_detector"], unseen)
    usage = camoseg("predict", out / "run", unseen, "--out", out / "predictions")
    print(f"predict: {usage.seconds:.0f} s, {usage.gigabytes:.2f} GB", flush=True)
    compare(usage.seconds, unseen, before)
    camoseg("evaluate", out / "predictions", truth)
    if arguments.timed:
        before = time_baselines(["sam_b_encoding"], images)
        usage = camoseg("compress", out / "run", "--out", out / "small")
        print(f"compress: {usage.seconds:.0f} s, {usage.gigabytes:.2f} GB", flush=True)
        compare(usage.seconds, images, before)
        camoseg("predict", out / "small", unseen, "--out", out / "small-predictions")
        camoseg("evaluate", out / "small-predictions", truth)
        again = camoseg(*train, "--labels", corrected(out), "--out", out / "again").seconds
        print(f"again: {again:.0f} s, {first.seconds / again:.1f} times as fast")


def time_baselines(names: list[str], images: Path) -> dict[str, float]:
    return {name: baseline(name, images) for name in names}


def compare(seconds: float, images: Path, before: dict[str, float]) -> None:
    """A shared machine's speed drifts, so baselines are timed before and after."""
    count = len(list(images.iterdir()) if images.is_dir() else images.read_text().splitlines())
    for name, after in time_baselines([*before], images).items():
        times = f"{before[name]:.2f} and {after:.2f} s an image"
        ratio = (before[name] + after) / 2 * count / seconds
        print(f"{name}: {times}, {ratio:.2f} times ours", flush=True)


def corrected(out: Path) -> Path:
    with (out / "run/labels/labels.csv").open(encoding="utf-8") as file:
        rows = sorted(csv.DictReader(file), key=lambda row: -float(row["doubt"]))
    (folder := out / "corrected").mkdir()
    for row in rows[:10]:
        shutil.copy(TRAIN / "masks" / Path(row["image"]).with_suffix(".png"), folder)
    return folder


if __name__ == "__main__":
    main()
