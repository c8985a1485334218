"""Find the photo of each stored record, wherever the photos or the labels have moved."""

from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from functools import cache

from camoseg.annotation.photos import Photos
from camoseg.annotation.store import Record, Store, stamp_of
from camoseg.imaging.identity import is_same_photo
from camoseg.imaging.stacks import source_file
from camoseg.storage.paths import fold
from camoseg.storage.problems import BadFile

_MOST_TRIED = 200  # uncompressed photos all have the same number of bytes


def pair_records(records: Iterable[Record], photos: Photos, store: Store) -> list[Record]:
    """Give the store each record under its photo's number, and return those without a photo.

    A photo that is not untouched in its old place is recognised by its content, because cameras
    reuse names. Its record then gets the new place, so that it is searched for only once.
    """
    by_path = {item.path: number for number, item in enumerate(photos.items)}
    by_name, by_bytes = defaultdict(list), defaultdict(list)
    for number, item in enumerate(photos.items):
        by_name[fold(item.path.name)].append(number)

    @cache
    def index_sizes() -> None:
        for number, item in enumerate(photos.items):
            with suppress(OSError):
                by_bytes[stamp_of(item.path)[0]].append(number)

    def claim(record: Record, candidates: list[int], *, exactly: bool) -> bool:
        for number in (n for n in candidates if n not in store.records):
            with suppress(BadFile):
                image = photos.image(number)
                is_alike = not exactly and is_same_photo(image, record.image)
                if is_alike or image.digest == record.image.digest:
                    store.records[number] = record
                    store.update(number, photos.names[number], image)
                    return True
        return False

    moved = []
    for record in records:
        number = by_path.get(record.image.path, -1)
        if number >= 0 and number not in store.records and record.is_untouched():
            store.records[number] = record
        else:
            moved.append(record)
    lost = []
    for record in moved:
        same_place = [number for number in [by_path.get(record.image.path)] if number is not None]
        namesakes = by_name[fold(record.image.path.name)]
        namesakes = sorted(namesakes, key=lambda number: photos.names[number] != record.name)
        if claim(record, namesakes, exactly=True) or claim(record, same_place, exactly=False):
            continue
        if not source_file(record.image.path).exists():  # it may have been renamed
            index_sizes()
            if claim(record, by_bytes[record.stamp[0]][:_MOST_TRIED], exactly=True):
                continue
        lost.append(record)
    return lost
