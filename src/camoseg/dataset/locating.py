"""Find the images and label files among the paths that a user gives, and pair them."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import NamedTuple

from camoseg.dataset.listing import EMPTY_FOLDER, Found, find_images
from camoseg.dataset.pages import PageMatcher, with_pages
from camoseg.labels.formats.entry import Entry, Reading
from camoseg.labels.formats.recognition import read_labels
from camoseg.progress import counted
from camoseg.storage.archives import unpacked
from camoseg.storage.paths import distinct

Sources = dict[Path, list[list[Entry]]]
"""For each image, its entries in each `--labels` in turn."""


class Given(NamedTuple):
    """The paths that the user gave."""

    images: list[Path]
    labels: list[Path]
    empty: list[Path]
    val_images: list[Path]
    val_labels: list[Path]


def locate(
    given: Given, reading: Reading, *, use_splits: bool
) -> tuple[list[Found], Collection[Path], Sources]:
    """Every image with its name and split, the paths of the --empty images, and the labels."""
    # A zip file of images is searched for labels too, so its folder must be known here.
    images, val_images = (
        [folder for path in paths if (folder := unpacked(path, reading.problems))]
        for paths in (given.images, given.val_images)
    )
    given = given._replace(images=images, val_images=val_images)
    inputs = given.images + given.val_images
    # Without --labels, labels are searched for inside the folders of images, and only there.
    searched = [path for path in (given.images if given.val_labels else inputs) if path.is_dir()]
    labels = {
        path: read_labels(path, reading, inputs, required=bool(given.labels))
        for path in given.labels or searched
    }
    val_labels = {path: read_labels(path, reading, inputs) for path in given.val_labels}
    masks = {entry.file for entries in (labels | val_labels).values() for entry in entries}

    def find(paths: list[Path], prefix: str = "") -> dict[Path, Found]:
        found = find_images(paths, reading.problems, masks, prefix)
        return {item.path: item for item in with_pages(found)}

    main, blanks = find(given.images), find(given.empty, f"{EMPTY_FOLDER}/")
    checks = find(given.val_images, "validation/")
    reading.drafts.assign(main | blanks | checks)
    val_sources = _pair(val_labels, checks or main, [], reading)
    labelled = main if val_labels else main | checks
    outside = [item for path, item in blanks.items() if path not in main]
    sources = _pair(labels, labelled, outside, reading) | val_sources

    # The main images come first, and keep their names if they are also given as another kind.
    items = list((main | blanks | checks | main).values())
    located = []
    for item, name in zip(items, distinct(item.name for item in items), strict=True):
        validates = item.path in checks or item.path in val_sources
        located.append(
            Found(item.path, name, "val" if validates else item.split if use_splits else None)
        )
    return located, blanks.keys(), sources


def _pair(
    labels: dict[Path, list[Entry]],
    images: Collection[Path],
    blanks: Sequence[Found],
    reading: Reading,
) -> Sources:
    if not labels or not images:
        return {}
    matcher, sources = PageMatcher(sorted(images), blanks), defaultdict(list)
    for path, entries in labels.items():
        matched, unmatched = matcher.match(entries, reading.problems)
        for image, its_entries in matched.items():
            sources[image].append(its_entries)
        reading.unmatched += len(unmatched)
        if unmatched and len(unmatched) == len(entries):
            reading.problems.error(
                path,
                f"matches none of the images: it labels {unmatched[0].image}, and the images have "
                f"names like {min(images).name}. Check that the two belong together.",
            )
        elif unmatched:
            reading.problems.warn(
                path,
                f"has labels for {counted(len(unmatched), 'image')} not given, such as "
                f"{unmatched[0].image}. They are left out; add the images to use them.",
            )
    return dict(sources)
