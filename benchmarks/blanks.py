"""Score models on CAMO's test photos, and on crops of them with and without an object.

Each empty crop has a partner of the same size, cut round the same photo's object. A model that
took a close view to mean "nothing here" would miss those.

Usage: blanks.py OUT RUN...
"""

import shutil
import sys
from pathlib import Path

import numpy as np
from measuring import DATA
from scipy import ndimage

import camoseg
from camoseg.imaging.images import describe_image, read_image
from camoseg.labels.masks import OBJECT, read_mask_file, write_mask

TEST = DATA / "camo/test"
SHOWN = ("s_measure", "weighted_f", "mae", "iou", "miss_rate", "false_alarm_rate")


def write_crops(out: Path) -> None:
    (out / "images").mkdir(parents=True, exist_ok=True)
    for empty in sorted((TEST / "empty-crops").iterdir()):
        size_hw = np.array(describe_image(empty).size_hw)
        shutil.copyfile(empty, out / "images" / empty.name)
        write_mask(out / f"masks/{empty.stem}.png", np.zeros(size_hw, bool), marked=False)

        stem = empty.stem.replace("empty", "camourflage")
        mask = read_mask_file(TEST / f"masks/{stem}.png").mask == OBJECT
        depth = ndimage.distance_transform_edt(np.pad(mask, 1))[1:-1, 1:-1]
        centre = np.unravel_index(depth.argmax(), mask.shape)
        corner = (centre - size_hw // 2).clip(0, mask.shape - size_hw)
        (top, left), (bottom, right) = corner.tolist(), (corner + size_hw).tolist()
        crop = read_image(TEST / f"images/{stem}.jpg").crop((left, top, right, bottom))
        crop.save(out / f"images/{stem}.jpg", quality=90)
        write_mask(out / f"masks/{stem}.png", mask[top:bottom, left:right], marked=False)


def main(out: Path, runs: list[str]) -> None:
    write_crops(out)
    for run in runs:
        for name, scores in camoseg.benchmark(run, {"photos": TEST, "crops": out}).scores.items():
            cells = (f"{key} {scores[key]:.4f}" for key in SHOWN if scores[key] is not None)
            print(f"{run}, {name}: {', '.join(cells)}", flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])
