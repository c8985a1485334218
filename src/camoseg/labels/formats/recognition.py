"""Recognise the label files under a path, and hand each to its format's reader."""

import re
from collections.abc import Sequence
from pathlib import Path

from camoseg.labels.drafts import DRAFTS_KEY
from camoseg.labels.formats import (
    class_names,
    coco,
    cvat,
    decisions,
    label_studio,
    labelme,
    megadetector,
    voc,
    yolo,
)
from camoseg.labels.formats.documents import read_json, read_xml
from camoseg.labels.formats.entry import Entry, Reading
from camoseg.labels.index import INDEX, doubts_of_masks, masks_of_output
from camoseg.labels.layout import MASK_FOLDER, image_names, masks_beside_images, walk
from camoseg.progress import counted
from camoseg.storage.outputs import RECORD

FORMATS = "masks, COCO, YOLO, Pascal VOC, LabelMe, CVAT, Label Studio or MegaDetector"

_PHOTO_FOLDER = re.compile(r"images?|imgs?|jpegimages|photos?", re.IGNORECASE)


def read_labels(
    path: Path, reading: Reading, image_inputs: Sequence[Path] = (), *, required: bool = True
) -> list[Entry]:
    """Every entry in a label file, or in all the label files and masks under a folder."""
    if not path.exists():
        reading.problems.error(path, "does not exist. Check the path.")
        return []
    before = len(reading.problems.errors), reading.drafts.records
    if path.suffix.lower() in (".yaml", ".yml"):
        path = path.parent
    if path.is_dir():
        holds_images = any(given.is_relative_to(path) for given in image_inputs)
        entries = _read_folder(masks_of_output(path), reading, holds_images)
    elif image_names([path.name]):
        entries = _mask_entries(path.parent, path.parent, [path.name], reading)
    else:
        entries = _read_documents(path.parent, path.parent, [path.name], reading)
    doubts = doubts_of_masks(path)
    for entry in entries:
        entry.doubt, entry.draft_records = doubts.get(entry.file, 0), reading.drafts.records
    if (
        required
        and not entries
        and before == (len(reading.problems.errors), reading.drafts.records)
    ):
        hint = "Unpack it first." if path.suffix.lower() == ".zip" else f"Give {FORMATS}."
        reading.problems.error(path, f"holds no labels that camoseg reads. {hint}")
    return entries


def _read_folder(root: Path, reading: Reading, holds_images: bool) -> list[Entry]:
    entries: list[Entry] = []
    loose: list[tuple[Path, list[str]]] = []
    for folder, folders, files in walk(root, reading.problems):
        if "SegmentationClass" in folders and "SegmentationObject" in folders:
            folders.remove("SegmentationObject")
        entries += _read_documents(root, folder, files, reading)
        images, parts = image_names(files), folder.relative_to(root).parts
        if any(map(MASK_FOLDER.fullmatch, parts)):
            entries += _mask_entries(root, folder, images, reading)
        elif holds_images and (beside := masks_beside_images(images)):
            entries += _mask_entries(root, folder, sorted(beside), reading)
        elif not any(map(_PHOTO_FOLDER.fullmatch, parts)):
            loose.append((folder, images))
    # Other pictures are masks only if nothing suggests that they are the photographs.
    is_for_masks = re.match(r"(?i)masks?|gt", root.name)
    labelled = {Path(entry.image.replace("\\", "/")).stem for entry in entries}
    for folder, images in [] if holds_images else loose:
        if is_for_masks or not labelled:
            beside = set() if is_for_masks else masks_beside_images(images)
            entries += _mask_entries(root, folder, sorted(beside) or images, reading)
        elif others := [n for n in images if n.lower().endswith(".png") and n[:-4] not in labelled]:
            message = f"passed over {counted(len(others), 'picture')}, such as {others[0]}."
            reading.problems.warn(folder, f"{message} If they are masks, give this folder itself.")
    return entries


def _mask_entries(root: Path, folder: Path, names: list[str], reading: Reading) -> list[Entry]:
    classes = (class_names.for_masks(folder, reading.problems) or None) if names else None
    reading.classes.update((classes or {}).values())
    return [
        Entry(
            folder / name,
            (folder / name).relative_to(root).as_posix(),
            named_after_image=True,
            is_mask_file=True,
            mask_classes=classes,
        )
        for name in names
    ]


def _read_documents(root: Path, folder: Path, names: list[str], reading: Reading) -> list[Entry]:
    names = [name for name in names if name not in (RECORD, INDEX)]
    files = [folder / n for n in names if n.lower().endswith((".json", ".xml", ".txt"))]
    has_text = any(file.suffix.lower() == ".txt" for file in files)
    declared = class_names.for_yolo(folder, reading.problems) if has_text else class_names.YoloSet()
    entries: list[Entry] = []
    for file in files:
        with reading.problems.reading(file):
            found = _read_document(file, file.relative_to(root).as_posix(), declared, reading)
            if found is None:
                reading.problems.warn(file, f"passed over. If it has labels, export {FORMATS}.")
            entries += found or []
    return entries


def _read_document(
    file: Path, name: str, declared: class_names.YoloSet, reading: Reading
) -> list[Entry] | None:
    """None for a file that is in no known format."""
    if file.suffix.lower() == ".txt":
        return yolo.read(file, name, declared, reading)
    if file.suffix.lower() == ".xml":
        root = read_xml(file)
        if voc.recognises(root):
            return voc.read(file, name, root, reading)
        return cvat.read(file, root, reading) if cvat.recognises(root) else None
    document = read_json(file)
    if isinstance(document, dict) and DRAFTS_KEY in document:
        reading.drafts.add(file, document[DRAFTS_KEY])
        return []
    if labelme.recognises(document):
        return labelme.read(file, name, document, reading)
    for reader in (decisions, coco, megadetector, label_studio):
        if reader.recognises(document):
            entries: list[Entry] = reader.read(file, document, reading)
            return entries
    return None
