"""FCL-COD's stage 1 (its Tables 2 and 3), on the boxes of small.txt. Run it again to resume.

After each number of `--steps`, a row gives its pseudo-labels' IoU, and the paired difference from
the frozen teacher's. `--set` changes the `small` preset, and `--images` scores only the first few.
"""

import argparse
from pathlib import Path

import numpy as np
from measuring import DATA

import camoseg
from camoseg.cli.options import parse_assignments
from camoseg.dataset.loading import load_dataset
from camoseg.evaluation.intervals import estimate
from camoseg.imaging.geometry import mask_iou
from camoseg.labels.masks import OBJECT, read_mask_file
from camoseg.recipes.fcl_cod.adaptation import Adaptation
from camoseg.recipes.fcl_cod.settings import PRESETS, FclCodSettings
from camoseg.runtime.hardware import Hardware
from camoseg.settings import changed
from camoseg.storage.folder_lock import lock_folder

TRAIN = DATA / "camo/train"
IMAGES, BOXES = TRAIN / "small.txt", TRAIN / "boxes.json"

CLEAR = 0.05  # a change in one label's IoU
NO_CONTRAST = {"contrast.kind": "none"}
ROWS = {
    "lora": NO_CONTRAST | {"fora.spatial": False, "fora.frequency": False},
    "fora": NO_CONTRAST,
    "fora-contrast": {},
    "spatial-only": {"fora.frequency": False},
    "frequency-only": {"fora.spatial": False},
    "plain-contrast": {"contrast.kind": "plain"},
}


def labels(out: Path, settings: FclCodSettings, adapter: Path | None, count: int) -> list[Path]:
    images = [TRAIN / "images" / name for name in IMAGES.read_text().split()[:count]]
    teacher = settings.teacher.model_dump() | {"adapter": adapter}
    camoseg.label(images, BOXES, out=out / f"labels-{count}", settings={"teacher": teacher})
    return [out / f"labels-{count}/masks/{image.stem}.png" for image in images]


def ious(found: list[Path], others: list[Path] | None = None) -> np.ndarray:
    """With the true masks, or with `others`."""
    pairs = zip(found, others or [TRAIN / "masks" / path.name for path in found], strict=True)
    return np.array([mask_iou(*(read_mask_file(f).mask == OBJECT for f in pair)) for pair in pairs])


def comparison(adapted: list[Path], frozen: list[Path]) -> str:
    own, before = ious(adapted), ious(frozen)
    gains = own - before
    return (
        f"IoU {own.mean():.3f}, {estimate(gains, range(len(gains)), (-1, 1))} over the frozen "
        f"teacher's {before.mean():.3f}; {ious(adapted, frozen).mean():.3f} with its masks; "
        f"{(gains > CLEAR).sum()} clearly better, {(gains < -CLEAR).sum()} clearly worse"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", default=[*ROWS])
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    parser.add_argument("--steps", type=int, nargs="+", default=[100])
    parser.add_argument("--images", type=int, default=300)
    given = parser.parse_args()
    base = changed(PRESETS["small"], parse_assignments(given.set))
    frozen = labels(given.out / "frozen", base, None, given.images)
    for name in given.rows:
        settings, out = changed(base, ROWS[name]), given.out / name
        with lock_folder(out, "ablation", settings.model_dump(), {}):
            adaptation = Adaptation(load_dataset(IMAGES, BOXES).train, settings, Hardware.detect())
            for steps in sorted(given.steps):
                if not (adapter := out / f"adapter-{steps}.safetensors").exists():
                    adaptation.steps = steps  # the rate is constant, so a run can be lengthened
                    adaptation.run(out / "checkpoint.safetensors").save(adapter)
                adapted = labels(out / str(steps), settings, adapter, given.images)
                print(f"{name}, {steps} steps: {comparison(adapted, frozen)}", flush=True)


if __name__ == "__main__":
    main()
