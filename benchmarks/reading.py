"""Start-up, `check` and `evaluate`, each beside its baseline."""

import tempfile
from pathlib import Path

from measuring import DATA, best, camoseg
from photos import make_photos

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
