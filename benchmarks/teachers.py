"""The IoU of masks from true boxes, by `label` and by stock SAM-B, on CAMO's validation images."""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from measuring import DATA

import camoseg
from camoseg.imaging.geometry import mask_iou
from camoseg.labels.masks import OBJECT, read_mask_file

TRAIN = DATA / "camo/train"
STOCK = {"model": "facebook/sam-vit-base", "zoom": False, "clip": False}
TEACHERS = {"label": {}, "SAM-B": {"teacher": STOCK, "precision": "float32"}}


def iou(drawn: Path) -> float:
    files = drawn, TRAIN / "masks" / drawn.name
    return mask_iou(*(read_mask_file(file).mask == OBJECT for file in files))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--images", type=int, default=30)
    names = (TRAIN / "val.txt").read_text().split()[: parser.parse_args().images]
    images = [TRAIN / "images" / name for name in names]
    for name, settings in TEACHERS.items():
        with TemporaryDirectory() as out:
            masks = camoseg.label(images, TRAIN / "boxes.json", out=out, settings=settings)
            print(f"{name}: IoU {np.mean([*map(iou, masks)]):.3f}", flush=True)


if __name__ == "__main__":
    main()
