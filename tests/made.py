"""Small images and label files for the tests."""

import csv
import json

import numpy as np
from PIL import Image

from camoseg.dataset.loading import load_dataset
from camoseg.imaging.geometry import extent, mask_iou
from camoseg.labels.formats.writing import shapes_of
from camoseg.labels.objects import Objects

SIZE_HW = (48, 64)


def photo(seed=0, size_hw=SIZE_HW):
    """A red disc on a blotchy blue-green ground, and its mask."""
    random = np.random.default_rng(seed)
    blotches = Image.fromarray(random.integers(0, 110, (8, 8, 3), np.uint8))
    pixels = np.array(blotches.resize(size_hw[::-1], Image.Resampling.BICUBIC))
    y, x = np.mgrid[: size_hw[0], : size_hw[1]]
    centre_y, centre_x = random.uniform(0.3, 0.7, 2) * size_hw
    mask = np.hypot(y - centre_y, x - centre_x) < random.uniform(0.18, 0.28) * min(size_hw)
    pixels[mask] = (240, 40, 40)
    return pixels, mask


def rectangle(left, top, right, bottom, size_hw=SIZE_HW):
    mask = np.zeros(size_hw, bool)
    mask[top:bottom, left:right] = True
    return mask


def objects_of(mask, label):
    return shapes_of(Objects.of_regions(mask, label))


def save(path, content, **options):
    """Write a picture, a boolean mask, text, bytes, or anything else as JSON."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, np.ndarray):
        content = Image.fromarray(
            content.astype(np.uint8) * 255 if content.dtype == bool else content
        )
    if isinstance(content, Image.Image):
        content.save(path, **options)
    elif isinstance(content, bytes):
        path.write_bytes(content)
    else:
        path.write_text(content if isinstance(content, str) else json.dumps(content), "utf-8")
    return path


def photos(folder, *names):
    for seed, name in enumerate(names):
        save(folder / name, photo(seed)[0])
    return folder


def exif(orientation):
    tags = Image.Exif()
    tags[274] = orientation
    return tags


def coco(annotations, size_hw=SIZE_HW):
    """`annotations` maps each file name to its list of annotations."""
    return {
        "images": [
            {"id": i, "file_name": name, "height": size_hw[0], "width": size_hw[1]}
            for i, name in enumerate(annotations)
        ],
        "annotations": [
            {"image_id": i, "category_id": 1} | annotation
            for i, its in enumerate(annotations.values())
            for annotation in its
        ],
        "categories": [{"id": 1, "name": "frog"}, {"id": 2, "name": "leaf"}],
    }


def collection(root, count, masks=(), boxes=()):
    """`images` with `count` photos, `masks` and `boxes.json` for those numbers, and `truth`."""
    annotations = {}
    for number in range(count):
        pixels, mask = photo(number)
        save(root / "images" / f"{number:03}.png", pixels)
        save(root / "truth" / f"{number:03}.png", mask)
        if number in masks:
            save(root / "masks" / f"{number:03}.png", mask)
        if number in boxes:
            left, top, right, bottom = extent(mask)
            annotations[f"{number:03}.png"] = [{"bbox": [left, top, right - left, bottom - top]}]
    if boxes:
        save(root / "boxes.json", coco(annotations))
    return root


def quality(segmenter):
    """The mean IoU on photos that no collection has."""
    return np.mean([mask_iou(segmenter.predict(p).mask, m) for p, m in map(photo, range(200, 206))])


def samples(*arguments, **options):
    """By name, from input that must have no errors."""
    dataset = load_dataset(*arguments, **options)
    assert not dataset.problems.errors
    return {sample.name: sample for sample in dataset.samples}


def messages(*arguments, severity="error", **options):
    problems = load_dataset(*arguments, **options).problems
    return [str(problem) for problem in problems if problem.severity == severity]


def rows(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))
