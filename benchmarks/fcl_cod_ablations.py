"""FCL-COD's Tables 2-4 with the `small` preset, on the boxes of small.txt. Run it again to resume.

A stage 1 row gives its pseudo-labels' IoU, and the paired difference from the frozen teacher's.
A stage 2 row trains on the frozen teacher's labels, and is scored on val.txt.
`--set` changes every row, and `--images` scores stage 1 on only the first few. With
`--recoloured` it is scored on the strong views that it trains on.
"""

import argparse
from pathlib import Path

import numpy as np
import torch
from measuring import DATA, train_and_validate
from PIL import Image

import camoseg
from camoseg.dataset.loading import load_dataset
from camoseg.evaluation.intervals import estimate
from camoseg.imaging.geometry import mask_iou
from camoseg.imaging.images import read_image
from camoseg.labels.masks import read_mask_file
from camoseg.recipes.fcl_cod.adaptation import Adaptation
from camoseg.recipes.fcl_cod.settings import PRESETS
from camoseg.runtime.hardware import Hardware
from camoseg.settings import changed, parse_assignments
from camoseg.storage.outputs import lock_folder
from camoseg.training.augmentation import strong_view

TRAIN = DATA / "camo/train"
IMAGES, BOXES = TRAIN / "small.txt", TRAIN / "boxes.json"

CLEAR = 0.05  # a change in one label's IoU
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


def recoloured(paths: list[Path], folder: Path) -> list[Path]:
    folder.mkdir(parents=True, exist_ok=True)
    for number, path in enumerate(paths):
        pixels = torch.from_numpy(np.array(read_image(path))).permute(2, 0, 1)
        view = strong_view(pixels, np.random.default_rng(number)).permute(1, 2, 0).numpy()
        Image.fromarray(view).save(folder / path.name, quality=95)
    return [folder / path.name for path in paths]


def labels(out: Path, adapter: Path | None, images: list[Path]) -> list[Path]:
    teacher = PRESETS["small"].teacher.model_dump() | {"adapter": adapter}
    kind = "" if images[0].is_relative_to(TRAIN) else "-recoloured"
    out = out.with_name(f"{out.name}-{len(images)}{kind}")
    if not (out / "labels.csv").exists():
        camoseg.label(images, BOXES, out=out, settings={"teacher": teacher})
    return sorted((out / "masks").iterdir())


def ious(found: list[Path], others: list[Path] | None = None) -> np.ndarray:
    """With the true masks, or with `others`."""
    pairs = zip(found, others or [TRAIN / "masks" / path.name for path in found], strict=True)
    return np.array([mask_iou(*(read_mask_file(f).mask > 0 for f in pair)) for pair in pairs])


def stage_1(name: str, out: Path, changes: list[str], images: list[Path]) -> str:
    settings = changed(changed(PRESETS["small"], STAGE_1[name]), parse_assignments(changes))
    adapter, lora = (out / row / "adapter.safetensors" for row in (name, "lora"))
    with lock_folder(out / name, "ablation", settings.model_dump(), {}):
        if not adapter.exists():
            adaptation = Adaptation(load_dataset(IMAGES, BOXES).train, settings, Hardware.detect())
            adaptation.run(out / name / "checkpoint", adapter)
    adapted = labels(out / name / "labels", adapter, images)
    others = {"frozen": labels(out / "frozen", None, images)}
    if name != "lora" and lora.exists() and images[0].is_relative_to(TRAIN):
        others["lora"] = labels(out / "lora/labels", lora, images)
    own = ious(adapted)
    lines = [
        f"{name}: IoU {own.mean():.3f}, {ious(adapted, others['frozen']).mean():.3f} with frozen"
    ]
    for other, masks in others.items():
        gains = own - (theirs := ious(masks))
        lines.append(
            f"  {estimate(gains, range(len(gains)), (-1, 1))} over {other}'s {theirs.mean():.3f}; "
            f"{(gains > CLEAR).sum()} clearly better, {(gains < -CLEAR).sum()} clearly worse"
        )
    return "\n".join(lines)


def stage_2(name: str, out: Path, changes: list[str]) -> str:
    own = ["adaptation.steps=0", "student.size=128", f"student.attention={STAGE_2[name]}"]
    return train_and_validate(out / name, BOXES.name, "fcl-cod", "small", own + changes)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    parser.add_argument("--images", type=int)
    parser.add_argument("--recoloured", action="store_true")
    parser.add_argument("rows", nargs="*", default=[*STAGE_1, *STAGE_2])
    given = parser.parse_args()
    images = [TRAIN / "images" / name for name in IMAGES.read_text().split()[: given.images]]
    images = recoloured(images, given.out / "recoloured") if given.recoloured else images
    for name in given.rows:
        if name in STAGE_1:
            print(stage_1(name, given.out, given.set, images), flush=True)
        else:
            print(stage_2(name, given.out, given.set), flush=True)


if __name__ == "__main__":
    main()
