"""`auto` from each kind of label on CAMO's small.txt, round by round. Run it again to resume.

It is scored on val.txt, and for false alarms on the empty crops of images outside small.txt.
"""

import argparse
from pathlib import Path

import numpy as np
from measuring import DATA

import camoseg
from camoseg.cli.options import parse_assignments
from camoseg.evaluation.evidence import TITLES
from camoseg.imaging.images import describe_image
from camoseg.labels.masks import write_mask

TRAIN = DATA / "camo/train"
LABELS = ("masks-40", "boxes.json", "boxes-loose.json", "clicks.xml")
SHOWN = ("s_measure", "weighted_f", "iou", "false_alarm_rate")


def unseen_blanks(masks: Path) -> list[Path]:
    """With a blank mask for each, in `masks`."""
    seen = {name.partition("_")[2] for name in (TRAIN / "small.txt").read_text().split()}
    crops = sorted((TRAIN / "empty-crops").iterdir())
    crops = [path for path in crops if path.name.partition("_")[2] not in seen]
    for path in crops:
        blank = np.zeros(describe_image(path).size_hw, bool)
        write_mask(masks / f"{path.stem}.png", blank, marked=False)
    return crops


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    parser.add_argument("labels", nargs="*", default=LABELS)
    given = parser.parse_args()
    blanks = unseen_blanks(given.out / "blank")
    for labels in given.labels:
        segmenter = camoseg.train(
            TRAIN / "small.txt",
            TRAIN / labels,
            out=given.out / Path(labels).stem,
            settings=parse_assignments(given.set),
            val_images=[TRAIN / "val.txt", *blanks],
            val_labels=[TRAIN / "masks", given.out / "blank"],
        )
        for title, scores in segmenter.evidence.rounds.items():
            cells = (f"{TITLES[name]} {scores[name].mean:.3f}" for name in SHOWN)
            print(f"{labels}, {title}: {', '.join(cells)}", flush=True)


if __name__ == "__main__":
    main()
