"""How well a CAMO run's doubt picks out its pseudo-labels whose true IoU is under a half.

Usage: doubt.py RUN
"""

import sys
from pathlib import Path

import numpy as np
from measuring import DATA

from camoseg.imaging.geometry import mask_iou
from camoseg.labels.index import read_index
from camoseg.labels.masks import OBJECT, read_mask_file


def main(run: Path) -> None:
    rows, ious = [row for row in read_index(run) if not row.is_true], []
    for row in rows:
        files = row.mask_file(run), DATA / f"camo/train/masks/{row.name}.png"
        ious.append(mask_iou(*(read_mask_file(file).mask == OBJECT for file in files)))
    doubts, is_bad = np.array([row.doubt for row in rows]), np.array(ious) < 0.5
    area = (np.sign(doubts[is_bad, None] - doubts[~is_bad]).mean() + 1) / 2
    print(f"{is_bad.sum()} of {len(rows)} labels are bad. AUROC {area:.3f}")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
