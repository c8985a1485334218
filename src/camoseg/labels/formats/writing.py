"""Write masks for an annotation editor, as COCO, YOLO, CVAT or Label Studio files."""

import json
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any, Literal
from urllib.parse import quote
from xml.etree import ElementTree

import numpy as np
import yaml
from numpy.typing import NDArray
from pycocotools import mask as coco_masks

from camoseg.imaging.copies import copy_for_editor
from camoseg.imaging.geometry import Points
from camoseg.imaging.images import ImageFile
from camoseg.imaging.outlines import bridged, outlines, simplified
from camoseg.labels.drafts import DRAFTS_KEY, describe_draft, drafts_record
from camoseg.labels.drawing import Regions
from camoseg.labels.formats.label_studio import OBJECT_ID
from camoseg.labels.objects import Objects
from camoseg.labels.shapes import Polygon, Region, Runs
from camoseg.labels.special_classes import IGNORE_CLASS, NO_CLASS, marked_name
from camoseg.progress import say
from camoseg.storage.outputs import replacing
from camoseg.storage.problems import BadFile

ExportFormat = Literal["coco", "yolo", "cvat", "label-studio"]

LABEL_STUDIO_TAGS = {"from_name": "brush", "to_name": "image"}  # in the labelling interface

# Not plain `train` and `val`: labels in those would be paired with the user's folders so named.
_YOLO_SUBSETS = {"train": "camoseg-train", "val": "camoseg-val"}
_LONGEST_BLOCK = 2**16  # bytes, in a Label Studio brush mask

_LOSSLESS = 0.3  # pixels: an outline can move this far without crossing a pixel's centre
_SLACK = 0.02  # times an object's area over its perimeter: a tolerance that costs under 1% IoU
_FEWEST_POINTS = 6  # four or five would be read as a box


@dataclass(frozen=True)
class Labelled:
    """An image and its objects."""

    name: str  # a relative path without an ending
    file_name: str  # a relative path
    size_hw: tuple[int, int]
    objects: Sequence[Runs]
    doubt: float | None  # None unless a model drew the objects
    source: Path | None = None  # the image's file
    scores: Sequence[float] = ()  # a model's confidence in each object, for COCO
    photo: ImageFile | None = None  # `source`, inspected, for the record of drafts


def shapes_of(
    objects: Objects, ignored: NDArray[np.bool_] | None = None, mark: str | None = None
) -> list[Runs]:
    """A shape for each object, and for each region to ignore. See `marked_name` for `mark`."""
    labels = [marked_name(mark, name) if mark else name or NO_CLASS for name in objects.classes]
    patches = list(zip(labels, objects.patches(), strict=True))
    if ignored is not None:  # painted first, so that a redrawn outline hides no object
        patches[:0] = [(IGNORE_CLASS, patch) for patch in Objects.of_regions(ignored).patches()]
    return [Runs.of(label, pixels, left, top) for label, (left, top, pixels) in patches]


def write_labels(
    out: Path,
    kind: ExportFormat,
    images: Iterable[Labelled],
    classes: Sequence[str] = (),
    *,
    with_images: bool = False,
) -> Path:
    """Write an export, and return the file to open in an editor.

    `classes` are declared even if no object has them. The images are copied to `out/images` if
    `with_images` is set, and always for YOLO and Label Studio, which look for them there.
    An export that is already in `out` may have been edited, so it is kept.
    """
    name, write = {
        "coco": ("annotations.json", _coco),
        "cvat": ("annotations.xml", _cvat),
        "yolo": ("data.yaml", _yolo),
        "label-studio": ("tasks.json", _label_studio),
    }[kind]
    if not (out / name).exists():
        export = _Export(out, classes, with_images or kind in ("yolo", "label-studio"))
        _write_new(out / name, write(images, export))
    return out / name


class _Export:
    """An export in progress: its folder, its classes (numbered from 0) and its drafts."""

    def __init__(self, out: Path, classes: Sequence[str], with_images: bool) -> None:
        self.out, self._with_images = out, with_images
        self.classes = {name: number for number, name in enumerate(classes)}
        self._described: dict[str, dict[str, Any]] = {}

    def add(self, image: Labelled, written: Sequence[Region]) -> None:
        """Note the classes of the shapes as written, and their mask if a model drew them."""
        for shape in written:
            self.classes.setdefault(shape.label, len(self.classes))
        if image.doubt is not None:
            objects = Regions(tuple(written), image.size_hw).objects()
            self._described[image.file_name] = describe_draft(objects, image.doubt, image.photo)

    def place(self, image: Labelled, name: str | None = None) -> str:
        """Copy the image, if this export has images, and return its path under `images`."""
        name, folder = name or image.file_name, self.out / "images"
        if self._with_images and image.source:
            try:
                return copy_for_editor(image.source, folder / name).relative_to(folder).as_posix()
            except BadFile as error:
                say(f"{error} It is not copied.")
        return name

    @property
    def drafts(self) -> dict[str, Any]:
        return drafts_record(self._described, self.classes)

    def write_drafts(self, folder: Path) -> None:
        """For the formats that have no place for the record inside their own file."""
        _write_new(folder / "camoseg-drafts.json", json.dumps({DRAFTS_KEY: self.drafts}))


def _coco(images: Iterable[Labelled], export: _Export) -> str:
    listed = []
    annotations: list[dict[str, Any]] = []
    for number, image in enumerate(images, 1):
        export.add(image, image.objects)
        height, width = image.size_hw
        listed.append(
            {"id": number, "file_name": export.place(image), "height": height, "width": width}
        )
        for index, shape in enumerate(image.objects):
            encoded = _down_columns(shape, image.size_hw)
            annotations.append(
                {
                    "id": len(annotations) + 1,
                    "image_id": number,
                    "category_id": export.classes[shape.label] + 1,
                    "segmentation": {"size": [height, width], "counts": encoded["counts"].decode()},
                    "area": int(coco_masks.area(encoded)),
                    "bbox": coco_masks.toBbox(encoded).tolist(),
                    "iscrowd": 0,
                }
                | ({"score": image.scores[index]} if image.scores else {})
            )
    document = {
        "info": {DRAFTS_KEY: export.drafts},
        "licenses": [],
        "categories": [{"id": n + 1, "name": name} for name, n in export.classes.items()],
        "images": listed,
        "annotations": annotations,
    }
    return json.dumps(document)


def _down_columns(shape: Runs, size_hw: tuple[int, int]) -> Any:
    """The object in COCO's run lengths, which go down the columns."""
    height, width = size_hw
    counts = _whole_runs(shape.pixels().T, (shape.left, shape.top), (width, height))
    return coco_masks.frPyObjects({"size": [height, width], "counts": counts}, height, width)


def _whole_runs(
    pixels: NDArray[np.bool_], top_left: tuple[int, int], size_hw: tuple[int, int]
) -> list[int]:
    """Run lengths along the rows of the whole image, computed from the object's box alone."""
    rows, columns = np.nonzero(np.diff(pixels, prepend=False, append=False))
    places = (rows + top_left[0]) * size_hw[1] + columns + top_left[1]
    changes, repeats = np.unique(places, return_counts=True)
    ends = np.union1d(changes[repeats == 1], size_hw[0] * size_hw[1])  # a run may span two rows
    return list(np.diff(ends, prepend=0).tolist())


def _cvat(images: Iterable[Labelled], export: _Export) -> str:
    add: Callable[..., ElementTree.Element] = ElementTree.SubElement
    root = ElementTree.Element("annotations")
    add(root, "version").text = "1.1"
    meta = add(root, "meta")
    # If no frame has an image's name, CVAT takes the id for a frame number, and would put the masks
    # on another photo. With a negative id, CVAT reports the name that it could not find.
    for number, image in enumerate(images, 1):
        export.add(image, image.objects)
        height, width = map(str, image.size_hw)
        element = add(
            root, "image", id=str(-number), name=export.place(image), width=width, height=height
        )
        for shape in image.objects:
            place = {"left": shape.left, "top": shape.top, "occluded": 0, "z_order": 0}
            place |= {"height": shape.size_hw[0], "width": shape.size_hw[1]}
            rle = ", ".join(map(str, shape.counts))
            add(element, "mask", {k: str(v) for k, v in place.items()}, label=shape.label, rle=rle)
    labels = add(add(meta, "task"), "labels")
    for name in export.classes:
        add(add(labels, "label"), "name").text = name
    add(meta, DRAFTS_KEY).text = json.dumps(export.drafts)
    ElementTree.indent(root)
    return ElementTree.tostring(root, "unicode") + "\n"


def _label_studio(images: Iterable[Labelled], export: _Export) -> str:
    """Tasks with a brush mask for each object. Label Studio reads no run lengths from COCO."""
    tasks = []
    for image in images:
        export.add(image, image.objects)
        results: list[dict[str, Any]] = []
        size = {"original_height": image.size_hw[0], "original_width": image.size_hw[1]}
        for number, shape in enumerate(image.objects, 1):
            rle = _brush(shape, image.size_hw)
            value = {"format": "rle", "rle": rle, "brushlabels": [shape.label]}
            region = {"id": f"{OBJECT_ID}{number}", "type": "brushlabels", "image_rotation": 0}
            results.append(region | LABEL_STUDIO_TAGS | size | {"value": value})
        path = quote(f"images/{export.place(image)}", errors="backslashreplace")
        # An annotation without results means "known to be empty", so a blank draft gets none.
        annotations = [{"result": results}] if results or image.doubt is None else []
        tasks.append(
            {"data": {"image": f"/data/local-files/?d={path}"}, "annotations": annotations}
        )
    export.write_drafts(export.out)
    return json.dumps(tasks)


def _brush(shape: Runs, size_hw: tuple[int, int]) -> list[int]:
    """Label Studio's packing of RGBA bytes: a header, then blocks that each repeat one byte."""
    # The count of bytes, 8 bits a value, and 16 bits for each of the four kinds of length field.
    bits = [f"{4 * size_hw[0] * size_hw[1]:032b}{8 - 1:05b}" + f"{16 - 1:04b}" * 4]
    for index, count in enumerate(_whole_runs(shape.pixels(), (shape.top, shape.left), size_hw)):
        for left in range(4 * count, 0, -_LONGEST_BLOCK):
            bits.append(f"100{min(left, _LONGEST_BLOCK) - 1:016b}{index % 2 * 255:08b}")
    return list(np.packbits(np.frombuffer("".join(bits).encode(), np.uint8) == ord("1")).tobytes())


def _yolo(images: Iterable[Labelled], export: _Export) -> str:
    """Ultralytics needs a `val` subset and CVAT imports every subset, so a tenth goes to `val`.

    Images without a `source` cannot make a data set, and their labels lie straight in `labels`.
    """
    subsets: dict[str, Any] = {"train": [], "val": []}
    for number, image in enumerate(images):
        name = image.name
        if image.source:
            key = "val" if number % 10 == 1 else "train"
            subsets[key] = f"images/{_YOLO_SUBSETS[key]}"
            (export.out / subsets[key]).mkdir(parents=True, exist_ok=True)
            name = f"{_YOLO_SUBSETS[key]}/{image.name}"
            export.place(image, name + PurePosixPath(image.file_name).suffix)
        scale = image.size_hw[::-1]
        shares = [(shape.label, (_polygon(shape) / scale).round(6)) for shape in image.objects]
        export.add(image, [Polygon(label, points * scale) for label, points in shares])
        lines = [
            " ".join([str(export.classes[label]), *(f"{v:.6f}" for v in points.flat)]) + "\n"
            for label, points in shares
        ]
        # An empty file means "known to be empty", so a blank draft gets no file.
        if lines or image.doubt is None:
            _write_new(export.out / "labels" / f"{name}.txt", "".join(lines))
    export.write_drafts(export.out / "labels")
    names = {number: name for name, number in export.classes.items()}
    return yaml.safe_dump(subsets | {"names": names}, allow_unicode=True)


def _polygon(shape: Runs) -> Points:
    pixels = shape.pixels()
    rings = [ring for part in outlines(pixels) for ring in part]
    tolerance = max(_SLACK * pixels.sum() / sum(map(len, rings)), _LOSSLESS)
    points = bridged([simplified(ring, tolerance) for ring in rings])
    while len(points) < _FEWEST_POINTS:
        points = np.insert(points, 1, points[:2].mean(axis=0), axis=0)
    corner = np.array([shape.left, shape.top])
    return np.asarray((points + corner).clip(corner, corner + pixels.shape[::-1]))


def _write_new(path: Path, text: str) -> None:
    if not path.exists():
        with replacing(path) as partial:
            partial.write_text(text, "utf-8", "backslashreplace")
