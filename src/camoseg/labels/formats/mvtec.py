"""The MVTec AD layout, which many inspection data sets copy.

    tile/train/good/000.png
    tile/test/good/000.png
    tile/test/crack/000.png
    tile/ground_truth/crack/000_mask.png

Names repeat in every folder, and the images in `good` have no defect and no mask. The other
folders' names are the defects' classes.
"""

import os
import re
from pathlib import Path

from camoseg.labels.formats.entry import Entry
from camoseg.labels.layout import image_names
from camoseg.labels.masks import EVERY_VALUE

_TRUTH_FOLDER = re.compile(r"ground[-_ ]?truths?", re.IGNORECASE)
_GOOD = ("good", "ok")


def complete(truth: Path, entries: list[Entry]) -> list[Entry]:
    """If `truth` is such a set's mask folder, tie its masks to their images' folders.

    Returns an entry for each good image.
    """
    if not _TRUTH_FOLDER.fullmatch(truth.name) or not (defects := set(_subfolders(truth))):
        return []
    places = [truth.parent, *(truth.parent / name for name in _subfolders(truth.parent))]
    places = [place for place in places if place != truth]
    homes = [place for place in places if defects <= set(_subfolders(place))]
    if len(homes) != 1:
        return []
    for entry in entries:
        if entry.is_mask_file and entry.file.parent.parent == truth:
            entry.image = (homes[0] / entry.file.relative_to(truth)).as_posix()
            if len(defects) > 1:
                entry.mask_classes = entry.mask_classes or {EVERY_VALUE: entry.file.parent.name}
    good = {
        f"{name}/{image}"
        for place in places
        for name in _subfolders(place)
        if name.lower() in _GOOD and name not in defects
        for image in image_names(os.listdir(place / name))
    }
    return [Entry(truth, image, blank_is_empty=True, is_implied=True) for image in sorted(good)]


def has_defects_only_in_test(root: Path) -> bool:
    """Whether `root` is split for anomaly detection, which trains on good images alone."""
    folders = {name.lower(): root / name for name in _subfolders(root)}
    trained = _subfolders(folders["train"]) if "train" in folders else []
    has_truth = any(map(_TRUTH_FOLDER.fullmatch, folders))
    return has_truth and bool(trained) and all(name.lower() in _GOOD for name in trained)


def _subfolders(folder: Path) -> list[str]:
    _, folders, _ = next(os.walk(folder), ("", [], []))
    return sorted(name for name in folders if name[0] != ".")
