"""Any number of distinct, labelled photos of one size, cut from CAMO's."""

import json
from pathlib import Path

import numpy as np
from measuring import DATA
from PIL import Image


def make_photos(folder: Path, count: int, size: tuple[int, int] = (640, 480)) -> None:
    """Write `images`, `masks` and `boxes.json`."""
    sources, random = sorted((DATA / "camo/train/images").iterdir()), np.random.default_rng(0)
    images, boxes = [], []
    for part in ("images", "masks"):
        (folder / part).mkdir(parents=True)
    for number in range(count):
        source = sources[number % len(sources)]
        shares = random.uniform(0, 0.2, 4) + np.array([0, 0, 0.8, 0.8])
        with (
            Image.open(source) as photo,
            Image.open(DATA / f"camo/train/masks/{source.stem}.png") as whole,
        ):
            crop = tuple(np.tile(photo.size, 2) * shares)
            photo.resize(size, box=crop).save(folder / f"images/{number}.jpg", quality=90)
            mask = whole.convert("L").resize(size, Image.Resampling.NEAREST, crop)
        mask.save(folder / f"masks/{number}.png", compress_level=1)
        images.append(
            {"id": number, "file_name": f"{number}.jpg", "width": size[0], "height": size[1]}
        )
        if box := mask.getbbox():
            boxes.append({"image_id": number, "bbox": [*box[:2], box[2] - box[0], box[3] - box[1]]})
    (folder / "boxes.json").write_text(json.dumps({"images": images, "annotations": boxes}))
