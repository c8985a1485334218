"""Deny a run most of a fully labelled set's masks, as the papers' experiments do."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal, get_args

import numpy as np

from camoseg.errors import CamosegError
from camoseg.imaging.geometry import Points
from camoseg.labels.objects import Objects
from camoseg.labels.sample import Sample
from camoseg.labels.shapes import Box, Click, Patch, points
from camoseg.progress import counted, track
from camoseg.threads import prefetch

WeakKind = Literal["boxes", "region-boxes", "clicks"]

_DRAWN_BY_PEOPLE = ("mask", "box", "click")  # an image with a box may have a mask beside it
_SPECK_OF_IMAGE, _SPECK_OF_LARGEST = 0.001, 0.05  # a speck is under both these shares of area


@dataclass(frozen=True)
class Weakening:
    keep_masks: int | str | None = None  # a count, or a share such as "1%"
    labels_as: WeakKind | None = None  # what the other masks become; by default, nothing

    def __post_init__(self) -> None:
        keep = str(self.keep_masks)
        if self.keep_masks is not None and not re.fullmatch(r"\d{1,9}|\d{0,3}\.?\d+%", keep):
            raise CamosegError(f"--keep-masks is {keep}. Give a count such as 40, or a share: 1%.")
        if self.labels_as not in (None, *get_args(WeakKind)):
            choices = ", ".join(get_args(WeakKind))
            raise CamosegError(f"--labels-as is {self.labels_as}. Choose from: {choices}.")

    def apply(self, samples: Sequence[Sample], seed: int) -> list[Sample]:
        """With the same seed, a smaller draw of masks is a subset of a larger draw."""
        if self.keep_masks is None and self.labels_as is None:
            return list(samples)
        masks = [sample for sample in samples if sample.drawing and sample.kind in _DRAWN_BY_PEOPLE]
        kept = self._count(len(masks))
        denied = _after(masks, kept, seed)
        if self.labels_as is None:  # a blank mask is a label too
            blanks = [s for s in samples if s.kind == "empty" and s.label_digest]
            denied |= _after(blanks, round(len(blanks) * kept / len(masks)), seed)

        def weaken(numbered: tuple[int, Sample]) -> Sample:
            number, sample = numbered
            if sample not in denied:
                return sample
            return _weakened(sample, self.labels_as, np.random.default_rng((seed, number)))

        return list(track(prefetch(weaken, enumerate(samples)), "Weakening", len(samples)))

    def _count(self, masks: int) -> int:
        keep = str(self.keep_masks or 0)
        count = round(masks * float(keep[:-1]) / 100) if keep.endswith("%") else int(keep)
        if not masks:
            raise CamosegError("--keep-masks and --labels-as need masks, and --labels has none.")
        if count > masks or not (count or self.labels_as):
            raise CamosegError(
                f"--keep-masks {keep} is {count:,} of {counted(masks, 'mask')}. "
                f"Keep from 1 to {masks:,}."
            )
        return count


def _after(samples: Sequence[Sample], count: int, seed: int) -> set[Sample]:
    return {samples[i] for i in np.random.default_rng(seed).permutation(len(samples))[count:]}


def _weakened(sample: Sample, kind: WeakKind | None, random: np.random.Generator) -> Sample:
    bare = Sample(sample.image, sample.name, group=sample.group)
    if kind is None:
        return bare
    objects, boxes, clicks = sample.objects(), list(sample.boxes), list(sample.clicks)
    patches = list(objects.patches())
    if kind == "boxes":  # one box for each class
        for name in dict.fromkeys(objects.classes):
            alike = zip(patches, objects.classes, strict=True)
            spans = np.vstack([_corners(patch) for patch, its in alike if its == name])
            boxes.append(Box(name or "", np.stack([spans.min(axis=0), spans.max(axis=0)])))
    for index in _main_objects(objects) if kind != "boxes" else []:
        (left, top, pixels), name = patches[index], objects.classes[index] or ""
        if kind == "clicks":
            row, column = random.choice(np.argwhere(pixels))
            clicks.append(Click(name, points([left + column + 0.5, top + row + 0.5])))
        else:
            boxes.append(Box(name, _corners(patches[index])))
    return replace(
        bare,
        kind="click" if clicks else "box",
        boxes=tuple(boxes),
        clicks=tuple(clicks),
        label_digest=f"{sample.label_digest} as {kind}",
    )


def _corners(patch: Patch) -> Points:
    left, top, pixels = patch
    return points([left, top, left + pixels.shape[1], top + pixels.shape[0]])


def _main_objects(objects: Objects) -> list[int]:
    """Their indices, largest first. Specks without a class are left out."""
    areas = np.bincount(objects.numbers.ravel())[1:]
    least = min(_SPECK_OF_IMAGE * objects.numbers.size, _SPECK_OF_LARGEST * areas.max(initial=0))
    largest = np.argsort(-areas, kind="stable").tolist()
    return [index for index in largest if areas[index] >= least or objects.classes[index]]
