"""The published architectures at their real sizes, with random weights, and scenes to give them."""

import json
from pathlib import Path

import numpy as np
import torch
import transformers
from PIL import Image

from camoseg.imaging.geometry import extent
from camoseg.imaging.scenes import scene

SIZE = 640, 480

_HIERA_SMALL = {"blocks_per_stage": [1, 2, 11, 2], "global_attention_blocks": [7, 10, 13]}
_TINT = 70, -30, -30  # random features cannot tell textures apart, but they can colours


def save_models(folder: Path) -> None:
    """Write `dinov2-base`, `dinov2-small`, `sam2-small` and `sam-base`."""
    torch.manual_seed(0)
    for name, width in (("dinov2-base", 768), ("dinov2-small", 384)):
        config = transformers.Dinov2Config(
            hidden_size=width, num_attention_heads=width // 64, image_size=518
        )
        transformers.Dinov2Model(config).save_pretrained(folder / name)
    hiera = {"backbone_config": transformers.Sam2HieraDetConfig(**_HIERA_SMALL)}
    sam2 = transformers.Sam2Config(vision_config=transformers.Sam2VisionConfig(**hiera))
    sam = transformers.SamConfig(vision_config={"initializer_range": 0.02})
    teachers = {"sam2-small": transformers.Sam2Model(sam2), "sam-base": transformers.SamModel(sam)}
    for name, teacher in teachers.items():
        # Recipes drop the answers that a teacher is unsure of, and would then have less to run.
        torch.nn.init.constant_(teacher.mask_decoder.iou_prediction_head.proj_out.bias, 3)
        teacher.save_pretrained(folder / name)


def save_scenes(folder: Path, count: int, masks: int, boxes: int) -> None:
    """Write `images` and `truth`; `masks` for the first few, and `boxes.json` for the next."""
    for part in ("images", "truth", "masks"):
        (folder / part).mkdir(parents=True)
    images, annotations = [], []
    for number in range(count):
        pixels, mask = scene(number, 160)
        tinted = (pixels + mask[..., None] * np.array(_TINT)).clip(0, 255).astype(np.uint8)
        Image.fromarray(tinted).resize(SIZE).save(folder / f"images/{number:03}.jpg", quality=90)
        drawn = Image.fromarray(mask).resize(SIZE)
        for part in ("truth", "masks")[: 1 + (number < masks)]:
            drawn.save(folder / f"{part}/{number:03}.png")
        if masks <= number < masks + boxes:
            left, top, right, bottom = extent(np.asarray(drawn))
            size = {"width": SIZE[0], "height": SIZE[1]}
            images.append({"id": number, "file_name": f"{number:03}.jpg", **size})
            box = [left, top, right - left, bottom - top]
            annotations.append({"image_id": number, "bbox": box})
    (folder / "boxes.json").write_text(json.dumps({"images": images, "annotations": annotations}))
