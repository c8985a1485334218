"""Start-up, `check` and `evaluate`, each beside its baseline."""

import json
import tempfile
from pathlib import Path

import numpy as np
from measuring import DATA, best, camoseg
from PIL import Image

PILLOW = """
import pathlib, sys
from PIL import Image
for path in pathlib.Path(sys.argv[1]).iterdir():
    Image.open(path).load()
"""
CHECK = "import sys, camoseg; camoseg.check(*sys.argv[1:])"
PYSODMETRICS = """
import pathlib, sys, cv2, py_sod_metrics as m
metrics = [m.Smeasure(), m.WeightedFmeasure(), m.MAE(), m.Emeasure(), m.Fmeasure()]
for path in pathlib.Path(sys.argv[2]).iterdir():
    found, truth = (cv2.imread(f"{folder}/{path.name}", 0) for folder in sys.argv[1:])
    for metric in metrics:
        metric.step(found, truth)
"""


def make_photos(folder: Path, count: int) -> None:
    """Distinct 640x480 JPEGs, cut from CAMO's, with a COCO box on each."""
    sources, random = sorted((DATA / "camo/train/images").iterdir()), np.random.default_rng(0)
    (folder / "images").mkdir(parents=True)
    for number in range(count):
        with Image.open(sources[number % len(sources)]) as source:
            crop = np.tile(source.size, 2) * (
                random.uniform(0, 0.3, 4) + np.array([0, 0, 0.7, 0.7])
            )
            source.resize((640, 480), box=tuple(crop)).save(
                folder / f"images/{number}.jpg", quality=90
            )
    images = [{"id": n, "file_name": f"{n}.jpg", "width": 640, "height": 480} for n in range(count)]
    boxes = [{"image_id": n, "bbox": [100, 100, 200, 150]} for n in range(count)]
    (folder / "boxes.json").write_text(json.dumps({"images": images, "annotations": boxes}))


def compare(name: str, ours: float, baseline_name: str, baseline: float) -> None:
    print(
        f"{name}: {ours:.2f} s, {ours / baseline:.2f} of {baseline_name} ({baseline:.2f} s)",
        flush=True,
    )


def main() -> None:
    compare(
        "--help", best(5, "-m", "camoseg", "--help"), "import torch", best(3, "-c", "import torch")
    )
    with tempfile.TemporaryDirectory() as scratch:
        times = {}
        for count in (1_000, 10_000):
            make_photos(folder := Path(scratch, str(count)), count)
            images, boxes = folder / "images", folder / "boxes.json"
            pillow = best(2, "-c", PILLOW, images)
            times[count] = best(2, "-m", "camoseg", "check", images, "--labels", boxes)
            compare(f"check, {count} images", times[count], "Pillow", pillow)
            compare("  from Python", best(1, "-c", CHECK, images, boxes), "Pillow", pillow)
        compare("check, 10000 images", times[10_000], "1000", times[1_000])
    folders = DATA / "camo/ainet-predictions", DATA / "camo/test/masks"
    ours = camoseg("evaluate", *folders, quiet=True).seconds
    compare("evaluate", ours, "PySODMetrics", best(1, "-W", "ignore", "-c", PYSODMETRICS, *folders))


if __name__ == "__main__":
    main()
