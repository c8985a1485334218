"""Warnings about classes and objects that are valid, but probably not what the user meant."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from camoseg.labels.mask_values import MaskValues
from camoseg.labels.objects import of_values
from camoseg.labels.sample import Sample
from camoseg.labels.special_classes import MOST_CLASSES
from camoseg.progress import counted
from camoseg.storage.problems import Problems

_MOST_VALUES = 20  # a folder with more unnamed values surely numbers its objects
_FEWEST_MASKS = 3  # that must look like masks of classes, for a warning
_FEW_IMAGES, _ENOUGH_IMAGES = 2, 5


@dataclass(frozen=True)
class Values:
    """How the values in one mask file were read."""

    meaning: str  # in words for `check`
    unnamed: frozenset[str]  # the numbers or colours that have no class name
    are_classes: bool
    look_like_classes: bool

    @classmethod
    def of(cls, read: MaskValues) -> "Values | None":
        """None for a mask that only tells object from background."""
        names = frozenset(filter(None, read.objects.values()))
        if read.values_are == "classes":
            meaning = "numbers or colours are classes"
            return cls(meaning, frozenset(filter(str.isdigit, names)), True, True)
        if read.values_are == "objects":
            is_few = len(read.objects) <= _MOST_VALUES
            is_scattered = is_few and len(of_values(read.values, read.objects)) > 2 * len(names)
            return cls("numbers are separate objects, not classes", names, False, is_scattered)
        if len(read.objects) > 1 and all(name.startswith("#") for name in names):
            return cls("each patch of a colour is an object, without a class", names, False, True)
        return None


def warn_of_unnamed(
    by_folder: Mapping[Path, Sequence[Values]], problems: Problems, *, are_chosen: bool
) -> None:
    """`are_chosen` says whether the user gave --classes."""
    for folder, masks in by_folder.items():
        names = sorted({name for mask in masks for name in mask.unnamed}, key=lambda n: (len(n), n))
        suspects = sum(mask.look_like_classes for mask in masks)
        if not names or len(names) > _MOST_VALUES or are_chosen:
            continue
        if masks[0].are_classes:
            problems.warn(
                folder,
                f"has masks with {', '.join(names)}, which its list of class names lacks. Add "
                "the missing lines. The list's first line names 0.",
            )
        elif suspects >= max(_FEWEST_MASKS, len(masks) / 2):
            problems.warn(
                folder,
                "has masks whose values look like classes, but are read as separate objects. If "
                f"they are classes, give --classes '{','.join(names)}', or name them: "
                f"--classes 'crop={names[0]},weed={names[-1]}'.",
            )


def warn_of_classes(train: Sequence[Sample], labels: Path, problems: Problems) -> None:
    images = Counter(name for sample in train for name in sorted(sample.classes))
    if error := too_many_classes(len(images)):
        problems.error(labels, error)
    warn_of_spellings(images, labels, problems)
    rare = [name for name, count in images.items() if count <= _FEW_IMAGES]
    if rare and max(images.values()) >= _ENOUGH_IMAGES:
        shown = ", ".join(f"{name} ({counted(images[name], 'image')})" for name in rare[:10])
        more = f" and {len(rare) - 10:,} more" * (len(rare) > 10)
        problems.warn(
            labels,
            f"has very few examples of {shown}{more}, so the model may seldom name them. "
            "Label more, or merge classes with --classes.",
        )


def warn_of_spellings(classes: Iterable[str], labels: Path, problems: Problems) -> None:
    spellings: dict[str, list[str]] = defaultdict(list)
    for name in classes:
        spellings[name.casefold()].append(name)
    for alike in (names for names in spellings.values() if len(names) > 1):
        problems.warn(
            labels,
            f"has the classes {' and '.join(map(repr, alike))}, which differ only in case. To "
            f"make them one, add {alike[0]}={'+'.join(alike)} to a list of all the --classes.",
        )


def too_many_classes(count: int) -> str | None:
    if count <= MOST_CLASSES:
        return None
    return (
        f"has {count:,} classes, and a model learns at most {MOST_CLASSES}. Choose or merge them "
        "with --classes; --classes 'object=*' makes them one."
    )
