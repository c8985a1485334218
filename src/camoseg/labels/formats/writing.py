"""Masks as COCO, YOLO or CVAT files, for an editor. Each reads back as the same masks."""

import json
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal
from xml.etree import ElementTree

import numpy as np
import yaml
from numpy.typing import NDArray
from pycocotools import mask as coco_masks

from camoseg.imaging.geometry import Points, regions
from camoseg.imaging.outlines import bridged, outlines, simplified
from camoseg.labels.drafts import DRAFTS_KEY, describe_draft, drafts_record
from camoseg.labels.drawing import Regions
from camoseg.labels.masks import OBJECT
from camoseg.labels.shapes import Polygon, Region, Runs
from camoseg.storage.outputs import replacing

ExportFormat = Literal["coco", "yolo", "cvat"]

_LOSSLESS = 0.3  # pixels: an outline can move this far without crossing a pixel's centre
_SLACK = 0.02  # of an object's area over its perimeter, which costs under 1% of its IoU
_FEWEST_POINTS = 6  # four or five would be read as a box


@dataclass(frozen=True)
class Labelled:
    name: str
    file_name: str
    size_hw: tuple[int, int]
    objects: Sequence[Runs]
    doubt: float | None  # None unless a model drew it


def objects_of(mask: NDArray[np.bool_], label: str) -> list[Runs]:
    """One for each connected region."""
    numbers, windows = regions(mask)
    return [
        Runs.of(label, numbers[rows, columns] == number, columns.start, rows.start)
        for number, (rows, columns) in enumerate(windows, 1)
    ]


def write_labels(
    out: Path, kind: ExportFormat, images: Iterable[Labelled], classes: Sequence[str] = ()
) -> Path:
    """Returns what to open in an editor. A file that is there may have been edited, so it stays.

    `classes` are declared even if no object has them.
    """
    write = {"coco": _write_coco, "cvat": _write_cvat, "yolo": _write_yolo}[kind]
    return write(out, images, _Notes(classes))


class _Notes:
    """What is gathered along the way: the classes, numbered from 0, and the drafts."""

    def __init__(self, classes: Sequence[str]) -> None:
        self.classes = {name: number for number, name in enumerate(classes)}
        self._described: dict[str, dict[str, Any]] = {}

    def add(self, image: Labelled, written: Sequence[Region]) -> None:
        for shape in written:
            self.classes.setdefault(shape.label, len(self.classes))
        if image.doubt is not None:
            mask = Regions(tuple(written), image.size_hw).render() == OBJECT
            self._described[image.file_name] = describe_draft(mask, image.doubt)

    @property
    def drafts(self) -> dict[str, Any]:
        return drafts_record(self._described, self.classes)


def _write_coco(out: Path, images: Iterable[Labelled], notes: _Notes) -> Path:
    listed = []
    annotations: list[dict[str, Any]] = []
    for number, image in enumerate(images, 1):
        notes.add(image, image.objects)
        height, width = image.size_hw
        listed.append(
            {"id": number, "file_name": image.file_name, "height": height, "width": width}
        )
        for shape in image.objects:
            encoded = _down_columns(shape, image.size_hw)
            annotations.append(
                {
                    "id": len(annotations) + 1,
                    "image_id": number,
                    "category_id": notes.classes[shape.label] + 1,
                    "segmentation": {"size": [height, width], "counts": encoded["counts"].decode()},
                    "area": int(coco_masks.area(encoded)),
                    "bbox": coco_masks.toBbox(encoded).tolist(),
                    "iscrowd": 0,
                }
            )
    document = {
        "info": {DRAFTS_KEY: notes.drafts},
        "licenses": [],
        "categories": [{"id": n + 1, "name": name} for name, n in notes.classes.items()],
        "images": listed,
        "annotations": annotations,
    }
    return _write_new(out / "annotations.json", json.dumps(document))


def _down_columns(shape: Runs, size_hw: tuple[int, int]) -> Any:
    """COCO's run lengths over the whole image, worked out from the object's own box."""
    height, width = size_hw
    columns, rows = np.nonzero(np.diff(shape.pixels().T, prepend=False, append=False))
    changes, repeats = np.unique(
        (columns + shape.left) * height + rows + shape.top, return_counts=True
    )
    ends = np.union1d(changes[repeats == 1], height * width)  # a run goes on into the next column
    runs = {"size": [height, width], "counts": np.diff(ends, prepend=0).tolist()}
    return coco_masks.frPyObjects(runs, height, width)


def _write_cvat(out: Path, images: Iterable[Labelled], notes: _Notes) -> Path:
    add: Callable[..., ElementTree.Element] = ElementTree.SubElement
    root = ElementTree.Element("annotations")
    add(root, "version").text = "1.1"
    meta = add(root, "meta")
    for number, image in enumerate(images):
        notes.add(image, image.objects)
        height, width = map(str, image.size_hw)
        element = add(
            root, "image", id=str(number), name=image.file_name, width=width, height=height
        )
        for shape in image.objects:
            place = {"left": shape.left, "top": shape.top, "occluded": 0, "z_order": 0}
            place |= {"height": shape.size_hw[0], "width": shape.size_hw[1]}
            rle = ", ".join(map(str, shape.counts))
            add(element, "mask", {k: str(v) for k, v in place.items()}, label=shape.label, rle=rle)
    labels = add(add(meta, "task"), "labels")
    for name in notes.classes:
        add(add(labels, "label"), "name").text = name
    add(meta, DRAFTS_KEY).text = json.dumps(notes.drafts)
    ElementTree.indent(root)
    return _write_new(out / "annotations.xml", ElementTree.tostring(root, "unicode") + "\n")


def _write_yolo(out: Path, images: Iterable[Labelled], notes: _Notes) -> Path:
    """An empty file says that an image is known to be empty, so a blank draft gets none."""
    for image in images:
        scale = image.size_hw[::-1]
        shares = [(shape.label, (_polygon(shape) / scale).round(6)) for shape in image.objects]
        notes.add(image, [Polygon(label, points * scale) for label, points in shares])
        lines = [
            " ".join([str(notes.classes[label]), *(f"{value:.6f}" for value in points.flat)]) + "\n"
            for label, points in shares
        ]
        if lines or image.doubt is None:
            _write_new(out / "labels" / f"{image.name}.txt", "".join(lines))
    _write_new(out / "labels" / "camoseg-drafts.json", json.dumps({DRAFTS_KEY: notes.drafts}))
    names = {number: name for name, number in notes.classes.items()}
    described = {"train": "images", "val": "images", "names": names}
    return _write_new(out / "data.yaml", yaml.safe_dump(described, allow_unicode=True))


def _polygon(shape: Runs) -> Points:
    pixels = shape.pixels()
    rings = [ring for part in outlines(pixels) for ring in part]
    tolerance = max(_SLACK * pixels.sum() / sum(map(len, rings)), _LOSSLESS)
    points = bridged([simplified(ring, tolerance) for ring in rings])
    while len(points) < _FEWEST_POINTS:
        points = np.insert(points, 1, points[:2].mean(axis=0), axis=0)
    corner = np.array([shape.left, shape.top])
    return np.asarray((points + corner).clip(corner, corner + pixels.shape[::-1]))


def _write_new(path: Path, text: str) -> Path:
    if not path.exists():
        with replacing(path) as partial:
            partial.write_text(text, "utf-8", "backslashreplace")
    return path
