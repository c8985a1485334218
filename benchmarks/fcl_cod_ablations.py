"""FCL-COD's Tables 2-4 with the `small` preset, on the boxes of small.txt. Run it again to resume.

A stage 1 row gives its pseudo-labels' IoU, and the paired difference from the frozen teacher's.
A stage 2 row trains on the frozen teacher's labels, and is scored on val.txt.
`--set` changes every row, and `--images` scores stage 1 on only the first few.
"""

import argparse
from pathlib import Path

import numpy as np
from measuring import DATA, train_and_validate

import camoseg
from camoseg.data.dataset import load_dataset
from camoseg.data.geometry import mask_iou
from camoseg.data.masks import read_mask_file
from camoseg.data.outputs import claim
from camoseg.evaluation.intervals import estimate
from camoseg.recipes.fcl_cod.adaptation import Adaptation
from camoseg.recipes.fcl_cod.settings import PRESETS
from camoseg.runtime.hardware import Hardware
from camoseg.settings import changed, parse_assignments

TRAIN = DATA / "camo/train"
IMAGES, BOXES = TRAIN / "small.txt", TRAIN / "boxes.json"

NO_CONTRAST = {"contrast.kind": "none"}
STAGE_1 = {
    "lora": NO_CONTRAST | {"fora.spatial": False, "fora.frequency": False},
    "fora": NO_CONTRAST,
    "fora-contrast": {},
    "spatial-only": {"fora.frequency": False},
    "frequency-only": {"fora.spatial": False},
    "plain-contrast": {"contrast.kind": "plain"},
}
STAGE_2 = {
    "attention": "[gates,spatial,frequency]",
    "no-attention": "[]",
    "gates": "[gates]",
    "gates-spatial": "[gates,spatial]",
    "gates-frequency": "[gates,frequency]",
}


def label_ious(out: Path, adapter: Path | None, count: int | None) -> np.ndarray:
    images = [TRAIN / "images" / name for name in IMAGES.read_text().split()[:count]]
    teacher = PRESETS["small"].teacher.model_dump() | {"adapter": adapter}
    out = out.with_name(f"{out.name}-{len(images)}")
    if not (out / "labels.csv").exists():
        camoseg.label(images, BOXES, out=out, settings={"teacher": teacher})
    return np.array(
        [
            mask_iou(
                *(read_mask_file(file).mask > 0 for file in (path, TRAIN / "masks" / path.name))
            )
            for path in sorted((out / "masks").iterdir())
        ]
    )


def stage_1(name: str, out: Path, changes: list[str], count: int | None) -> str:
    settings = changed(changed(PRESETS["small"], STAGE_1[name]), parse_assignments(changes))
    adapter = out / name / "adapter.safetensors"
    with claim(out / name, "ablation", settings.model_dump(), {}):
        if not adapter.exists():
            adaptation = Adaptation(load_dataset(IMAGES, BOXES).train, settings, Hardware.detect())
            adaptation.run(out / name / "checkpoint", adapter)
    adapted = label_ious(out / name / "labels", adapter, count)
    others = {"frozen": label_ious(out / "frozen", None, count)}
    if name != "lora" and (out / "lora" / adapter.name).exists():
        others["lora"] = label_ious(out / "lora/labels", out / "lora" / adapter.name, count)
    return f"{name}: IoU {adapted.mean():.3f}" + "".join(
        f"; {estimate(adapted - ious, range(len(ious)), (-1, 1))} over {other}'s {ious.mean():.3f}"
        for other, ious in others.items()
    )


def stage_2(name: str, out: Path, changes: list[str]) -> str:
    own = ["adaptation.steps=0", "student.size=128", f"student.attention={STAGE_2[name]}"]
    return train_and_validate(out / name, BOXES.name, "fcl-cod", "small", own + changes)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    parser.add_argument("--images", type=int)
    parser.add_argument("rows", nargs="*", default=[*STAGE_1, *STAGE_2])
    given = parser.parse_args()
    for name in given.rows:
        if name in STAGE_1:
            print(stage_1(name, given.out, given.set, given.images), flush=True)
        else:
            print(stage_2(name, given.out, given.set), flush=True)


if __name__ == "__main__":
    main()
