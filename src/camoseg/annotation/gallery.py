"""The grid of images: searching, filtering, and each image's card."""

from contextlib import suppress
from typing import Any

from camoseg.annotation import pictures
from camoseg.annotation.annotator import Annotator
from camoseg.annotation.photos import label_of
from camoseg.annotation.sheet import Sheet
from camoseg.storage.paths import fold
from camoseg.storage.problems import BadFile

PAGE = 48  # cards


def search(
    annotator: Annotator, text: str = "", status: str = "", class_name: str = "", order: str = ""
) -> list[int]:
    """The numbers of the images that pass every filter. `order` is recent, doubt, or by name."""
    records, words = annotator.store.records.copy(), fold(text).split()
    numbers = [
        number
        for number, name in enumerate(annotator.names)
        if (not words or all(word in fold(name) for word in words))
        and (not status or annotator.status(number) == status)
        and (not class_name or class_name in _classes(annotator, number))
    ]
    if order == "recent":
        numbers.sort(key=lambda number: -records[number].time if number in records else 0)
    elif order == "doubt":
        ranks = {number: rank for rank, number in enumerate(annotator.photos.reviewed)}
        numbers.sort(key=lambda number: ranks.get(number, len(ranks)))
    return numbers


def card(annotator: Annotator, number: int) -> dict[str, Any]:
    row, record = annotator.photos.reviewed.get(number), annotator.store.records.get(number)
    return {
        "number": number,
        "name": annotator.names[number],
        "status": annotator.status(number),
        "doubt": row.doubt if row else None,
        "version": record.file.stat().st_mtime if record else 0,  # of its thumbnail
    }


def thumbnail(annotator: Annotator, number: int) -> bytes:
    """The image under the outline of its label, or else of the run's mask."""
    area = None
    with suppress(BadFile):  # opening the image says what is wrong with its label
        sheet = Sheet(annotator, number)
        sample = annotator.photos.run_mask(number) if sheet.source == "blank" else None
        area = (label_of(sample, "") if sample else sheet.label).area()
    return pictures.thumbnail(annotator.photos.image(number), area)


def _classes(annotator: Annotator, number: int) -> frozenset[str]:
    record = annotator.store.records.get(number)
    return record.classes if record and record.saved else annotator.photos.stated_classes(number)
