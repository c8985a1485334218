"""Recognise the label files under a path, and hand each to its format's reader."""

import re
from collections.abc import Sequence
from pathlib import Path

from camoseg.labels.drafts import DRAFTS_KEY
from camoseg.labels.formats import (
    annotated,
    brushes,
    class_names,
    coco,
    coco_results,
    csv_boxes,
    cvat,
    decisions,
    label_studio,
    labelme,
    mask_files,
    megadetector,
    mvtec,
    voc,
    yolo,
)
from camoseg.labels.formats.documents import read_json, read_xml
from camoseg.labels.formats.entry import Entry, Reading
from camoseg.labels.index import INDEX, masks_of_output
from camoseg.labels.layout import MASK_FOLDER, image_names, walk, why_missing
from camoseg.labels.mask_names import is_flat, masks_beside_images
from camoseg.progress import counted
from camoseg.storage.archives import unpacked
from camoseg.storage.outputs import RECORD

FORMATS = "masks, COCO, YOLO, Pascal VOC, LabelMe, CVAT, Label Studio, MegaDetector or CSV"

_TABLES = (".csv", ".tsv")
_DOCUMENTS = (".json", ".xml", ".txt", *_TABLES)
_PHOTO_FOLDER = re.compile(r"images?|imgs?|jpegimages|photos?", re.IGNORECASE)


def read_labels(
    path: Path, reading: Reading, image_inputs: Sequence[Path] = (), *, required: bool = True
) -> list[Entry]:
    """Every entry in a label file, or in all the label files and masks in a folder or zip file.

    `image_inputs` tell whether the folder also holds the photos. With `required`, finding no
    labels is an error.
    """
    problems = reading.problems
    if not path.exists():
        problems.error(path, why_missing(path))
        return []
    before, unconfident = (len(problems.errors), reading.drafts.records), reading.unconfident
    if not (source := unpacked(path, problems)):
        return []
    if source.suffix.lower() in (".yaml", ".yml"):
        source = source.parent
    if source.is_dir():
        holds_images = any(given.is_relative_to(source) for given in image_inputs)
        entries = _read_folder(masks_of_output(source), reading, holds_images)
    elif image_names([source.name]):
        entries = mask_files.read(source.parent, source.parent, [source.name], reading)
    else:
        entries = _read_documents(source.parent, source.parent, [source.name], reading)
    entries = brushes.name_images(entries, reading)
    if reading.unconfident > unconfident and not any(entry.shapes for entry in entries):
        problems.warn(
            path,
            f"has no detection with a confidence of {reading.min_confidence} or more. "
            "Lower --min-confidence to use them.",
        )
    for entry in entries:
        entry.draft_records = reading.drafts.records
    if required and not entries and before == (len(problems.errors), reading.drafts.records):
        problems.error(path, f"holds no labels that camoseg reads. {_remedy(source)}")
    return entries


def _remedy(source: Path) -> str:
    if source.suffix.lower() in _TABLES:
        return f"A table needs a header with the columns {csv_boxes.COLUMNS_NEEDED}."
    if archive := min(source.glob("*.zip"), default=None):
        return f"To read a zip file in it, give the file itself: {archive}."
    return f"Give {FORMATS}."


def _read_folder(root: Path, reading: Reading, holds_images: bool) -> list[Entry]:
    is_for_masks = not holds_images and re.match(r"(?i)masks?|gt", root.name)
    entries: list[Entry] = []
    visited: list[Path] = []
    unexplained: list[tuple[Path, list[str]]] = []  # pictures that may be photos or masks
    for folder, folders, files in walk(root, reading.problems):
        if "SegmentationClass" in folders and "SegmentationObject" in folders:
            folders.remove("SegmentationObject")
        visited.append(folder)
        entries += _read_documents(root, folder, files, reading)
        images, parts = image_names(files), folder.relative_to(root).parts
        is_for_photos = any(map(_PHOTO_FOLDER.fullmatch, parts))
        if is_for_masks and is_for_photos:  # masks/site/images may only mirror the photos' folders
            is_for_photos = not all(is_flat(folder / name) for name in images[:3])
        if any(map(MASK_FOLDER.fullmatch, parts)) or (is_for_masks and not is_for_photos):
            entries += mask_files.read(root, folder, images, reading)
        elif beside := masks_beside_images(folder, images):
            entries += mask_files.read(root, folder, sorted(beside), reading, beside)
        elif not (holds_images or is_for_photos):
            unexplained.append((folder, images))
    # Beside other labels, these pictures may be the photos. A table may come with masks, though.
    only_tables = all(entry.file.suffix.lower() in _TABLES for entry in entries)
    labelled = {Path(entry.image.replace("\\", "/")).stem for entry in entries}
    passed_over: dict[Path, list[str]] = {}
    for folder, images in unexplained:
        if not labelled or (only_tables and all(is_flat(folder / name) for name in images[:3])):
            entries += mask_files.read(root, folder, images, reading)
        elif others := [n for n in images if n.lower().endswith(".png") and n[:-4] not in labelled]:
            passed_over[folder] = others
    if good := [entry for folder in visited for entry in mvtec.complete(folder, entries)]:
        return entries + good  # in this layout, the other pictures are the photos
    for folder, others in passed_over.items():
        message = f"passed over {counted(len(others), 'picture')}, such as {others[0]}."
        reading.problems.warn(folder, f"{message} If they are masks, give this folder itself.")
    return entries


def _read_documents(root: Path, folder: Path, names: list[str], reading: Reading) -> list[Entry]:
    if RECORD in names:  # a folder that camoseg wrote, whose tables are results
        names = [name for name in names if not name.endswith(_TABLES)]
    names = [name for name in names if name not in (RECORD, INDEX)]
    files = [folder / n for n in names if n.lower().endswith(_DOCUMENTS)]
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
        entries = yolo.read(file, name, declared, reading)
        return csv_boxes.read(file, reading) if entries is None else entries
    if file.suffix.lower() in _TABLES:  # other tables, such as field notes, are common
        return csv_boxes.read(file, reading) or label_studio.read_table(file, reading)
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
    for reader in (annotated, decisions, coco, coco_results, megadetector, label_studio):
        if reader.recognises(document):
            found: list[Entry] = reader.read(file, document, reading)
            return found
    return None
