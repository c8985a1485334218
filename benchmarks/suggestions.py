"""Train on 40 masks that `suggest` chose and on 40 random ones, and score both on CAMO's test set.

The true masks stand in for the user. Run it again to resume.
"""

import argparse
import shutil
from pathlib import Path
from statistics import mean

from measuring import DATA

import camoseg

IMAGES, MASKS, COUNT = DATA / "camo/train/images", DATA / "camo/train/masks", 40


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, required=True)
    out = parser.parse_args().out
    (suggested := out / "suggested").mkdir(parents=True, exist_ok=True)
    for image in camoseg.suggest(IMAGES, count=COUNT):
        shutil.copy(MASKS / f"{image.stem}.png", suggested)

    draws = [{"labels": MASKS.with_name("masks-40")}] + [{"labels": MASKS, "keep_masks": COUNT}] * 2
    for name, choices in {"suggested": [{"labels": suggested}] * 3, "random": draws}.items():
        scores = []
        for seed, choice in enumerate(choices):
            camoseg.train(IMAGES, out=(run := out / f"{name}-{seed}"), seed=seed, **choice)
            result = camoseg.benchmark(run, {"test": DATA / "camo/test"})
            scores.append(result.scores["test"]["weighted_f"])
        print(f"{name}: weighted F {mean(scores):.3f}, from", *(f"{s:.3f}" for s in scores))


if __name__ == "__main__":
    main()
