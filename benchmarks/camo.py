"""Train on CAMO with the given labels, then score at full size. Run it again to resume.

Settings are chosen with `--score val`, which leaves those images out of training. `--score test`
is for final figures. `--timed` starts from an empty cache, and also times stock SAM.
"""

import argparse
import os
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
    usage = camoseg("train", images, "--labels", labels, "--out", out / "run", *passed_on)
    print(f"train: {usage.seconds:.0f} s, {usage.gigabytes:.2f} GB", flush=True)
    if arguments.timed:
        each = baseline("sam_b_encoding", images)
        count = len(list(images.iterdir()) if images.is_dir() else images.read_text().splitlines())
        print(
            f"stock SAM-B: {each:.2f} s an image, {each * count / usage.seconds:.1f} times as long"
        )
    usage = camoseg("predict", out / "run", unseen, "--out", out / "predictions")
    print(f"predict: {usage.seconds:.0f} s, {usage.gigabytes:.2f} GB", flush=True)
    camoseg("evaluate", out / "predictions", truth)


if __name__ == "__main__":
    main()
