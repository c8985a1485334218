"""Masks from boxes and clicks."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby
from typing import NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from camoseg import distributed
from camoseg.imaging.geometry import BoxXYXY, box_iou, box_window, extent
from camoseg.imaging.views import View
from camoseg.labelling.doubt import Probs
from camoseg.labelling.revision import revised
from camoseg.labelling.zoom import crop_around
from camoseg.labels.masks import BACKGROUND, IGNORE, OBJECT, Mask
from camoseg.labels.objects import Objects, under
from camoseg.labels.sample import Sample
from camoseg.labels.shapes import Patch
from camoseg.labels.special_classes import class_of
from camoseg.progress import track
from camoseg.runtime.frozen import Features
from camoseg.teacher.models import Encoder
from camoseg.teacher.teacher import Answer, Prompt, Teacher

R = TypeVar("R")
_Found = tuple[tuple[slice, slice], NDArray[np.bool_], float]  # a window, its mask, and the doubt

HOPELESS = 0.9  # a box or click with more doubt gave the teacher nothing to draw

_CLICK_REACH = 0.25  # of the image's side: ignored round a failed click, if no object gives a size
_BOX_MARGIN = 0.05  # a mask is cut back to its box, grown by this share on each side
_CLICK_DOUBT = 0.25  # the least doubt for a click, which does not give the object's extent
_UNCHECKED_DOUBT = 0.5  # for a given mask that a model drew and nobody has reviewed
_LARGEST_CLICKED = 0.85  # of the view: a larger mask is the whole scene, not an object
_LARGEST_CLICKED_IN_CROP = 0.15  # a typical object spans only a tenth of its crop's side


@dataclass(frozen=True)
class Completed:
    """A sample's whole label, after the teacher has drawn its boxed and clicked objects.

    Where the teacher failed on a box or click, there is no object, and `mask` is IGNORE.
    """

    mask: Mask  # at full size: what was drawn, and the teacher's objects
    doubt: float  # 0-1, for the image; 1 if the teacher failed and no object is left
    objects: Objects  # the pixels that are OBJECT in `mask`; the drawn objects come first
    doubts: tuple[float, ...]  # of each object in turn
    failures: int = 0  # the boxes and clicks on which the teacher failed

    @classmethod
    def as_drawn(cls, sample: Sample) -> "Completed":
        doubt = 0.0 if sample.is_true or sample.decision else _UNCHECKED_DOUBT
        objects = sample.objects()
        return cls(sample.mask(), doubt, objects, (doubt,) * len(objects))


class _Taught(NamedTuple):
    """An object that the teacher drew."""

    patch: Patch
    class_name: str | None
    doubt: float


def teacher_views(
    labelled: Sequence[Sample], teacher: Teacher | None, unlabelled: Sequence[Sample] = ()
) -> list[View]:
    """The views that the teacher must encode to complete `labelled` and to correct `unlabelled`."""
    if teacher is None:
        return []
    prompted = [view for sample in labelled for view in _prompts(sample, teacher)]
    return prompted + [teacher.view(sample.image) for sample in unlabelled]


def needs_teacher(samples: Sequence[Sample]) -> bool:
    return any(sample.boxes or sample.clicks for sample in samples)


def complete_all(
    samples: Sequence[Sample], teacher: Teacher | None, keep: Callable[[Sample, Completed], R]
) -> list[R]:
    """Give `keep` each sample's whole mask. The teacher may be None unless `needs_teacher`."""

    def each(share: Sequence[Sample]) -> Iterator[R]:
        for sample in track(share, "Labelling", len(share)):
            if teacher and (sample.boxes or sample.clicks):
                yield keep(sample, complete(sample, teacher))
            else:
                yield keep(sample, Completed.as_drawn(sample))

    if teacher:
        teacher.encodings.fill(teacher_views(samples, teacher), "Encoding images for the teacher")
    return distributed.divide(samples, each)


def complete(sample: Sample, teacher: Teacher, probs: Probs | None = None) -> Completed:
    """Have the teacher draw each object that has only a box or a click.

    Given a student's `probs` for the image, each object is revised (see `revised`), and its doubt
    grows as the teacher and the student disagree.
    """
    taught: list[_Taught] = []
    failed: list[Prompt] = []
    for view, prompts in _prompts(sample, teacher).items():
        features = teacher.encodings[view]
        ask = partial(teacher.segment, view, features)
        for prompt, answer in _first_answers(teacher, view, features, prompts):
            box, agreement = prompt.box_xyxy, None
            if probs is not None:
                answer, agreement = revised(answer, prompt, view, probs, ask)
            if box is None:
                window, found, doubt = _mask_for_click(answer, view, agreement)
            else:
                window, found, doubt = _mask_for_box(answer, view, box, teacher.settings.clip)
                doubt = doubt if agreement is None else (doubt + 1 - agreement) / 2
            if doubt > HOPELESS or (tight := extent(found)) is None:
                failed.append(prompt)
                continue
            left, top = window[1].start + tight[0], window[0].start + tight[1]
            patch = left, top, found[box_window(tight, found.shape)].copy()
            taught.append(_Taught(patch, class_of(prompt.label), doubt))
    return _assembled(sample, taught, failed)


def _first_answers(
    teacher: Teacher, view: View, features: Features, prompts: Sequence[Prompt]
) -> Iterator[tuple[Prompt, Answer]]:
    """A click may mean a part or the whole, so it gets all of SAM's candidates."""
    for are_clicks, group in groupby(prompts, lambda prompt: prompt.box_xyxy is None):
        alike = list(group)
        answers = teacher.segment_each(view, features, alike, candidates=are_clicks)
        yield from zip(alike, answers, strict=True)


def _assembled(sample: Sample, taught: Sequence[_Taught], failed: Sequence[Prompt]) -> Completed:
    """Add the teacher's objects to what was drawn. Where they overlap, the smaller object wins."""
    mask, drawn = sample.mask(), sample.objects()
    numbers, classes = drawn.numbers, list(drawn.classes)
    doubts = [_UNCHECKED_DOUBT if sample.is_model_drawn else 0.0] * len(drawn)
    is_open = mask == BACKGROUND
    if sample.is_model_drawn:  # where an earlier teacher failed, this one may succeed
        is_open |= (mask == IGNORE) & (replace(sample, drawing=None).mask() != IGNORE)
    for patch, class_name, doubt in sorted(taught, key=lambda one: np.count_nonzero(one.patch[2])):
        if (free := patch[2] & under(is_open, patch)).any():
            classes.append(class_name)
            doubts.append(doubt)
            under(mask, patch)[free], under(numbers, patch)[free] = OBJECT, len(classes)
            under(is_open, patch)[free] = False
    sides = [max(one.patch[2].shape) for one in taught]
    reach = float(np.median(sides)) if sides else _CLICK_REACH * max(mask.shape)
    for prompt in failed:
        window = mask[box_window(_possible_extent(prompt, reach), mask.shape)]
        window[window == BACKGROUND] = IGNORE
    doubt = _image_doubt([one.doubt for one in taught]) if classes else 1.0
    return Completed(mask, doubt, Objects(numbers, tuple(classes)), tuple(doubts), len(failed))


def complete_from_mask(sample: Sample, mask: NDArray[np.bool_]) -> Completed:
    """Take each boxed object from a model's mask of the whole image, without the teacher.

    An object crosses every row and column of its box, so its doubt is the share that it misses.
    """
    taught, failed = [], []
    for box, _ in sample.prompted_objects()[0]:
        rows, columns = box_window(box.xyxy, mask.shape)
        found = mask[rows, columns]
        doubt = float(1 - (found.any(axis=0).mean() + found.any(axis=1).mean()) / 2)
        if doubt > HOPELESS:
            failed.append(Prompt(box.xyxy))
        else:
            taught.append(_Taught((columns.start, rows.start, found), box.class_name, doubt))
    return _assembled(sample, taught, failed)


def _possible_extent(prompt: Prompt, reach: float) -> BoxXYXY:
    """The prompt's box, or else all that is within `reach` pixels of its clicks."""
    if prompt.box_xyxy is not None:
        return prompt.box_xyxy
    assert prompt.points_xy is not None
    (left, top), (right, bottom) = prompt.points_xy.min(axis=0), prompt.points_xy.max(axis=0)
    return left - reach, top - reach, right + reach, bottom + reach


def _image_doubt(doubts: Sequence[float]) -> float:
    """The mean of the worst quarter: the worst of a few objects, but not just the worst of 80."""
    worst = sorted(doubts, reverse=True)[: math.ceil(len(doubts) / 4)]
    return float(np.mean(worst)) if worst else 0.0


def _prompts(sample: Sample, teacher: Teacher) -> dict[View, list[Prompt]]:
    zoom, click_length = teacher.settings.zoom, teacher.click_length
    return prompts_by_view(sample, teacher, zoom=zoom, click_length=click_length)


def prompts_by_view(
    sample: Sample, teacher: Teacher | Encoder, *, zoom: bool, click_length: float | None = None
) -> dict[View, list[Prompt]]:
    """Group a sample's prompts by the view that the teacher needs for each.

    A click inside a box joins that box's prompt. With `zoom`, a small box gets a cropped view, and
    so does a click whose object is known to be about `click_length` pixels long.
    """
    boxes, clicks = sample.prompted_objects()
    by_view: dict[View, list[Prompt]] = defaultdict(list)
    for click in clicks:
        crop = None
        if zoom and click_length:
            likely = _possible_extent(Prompt(None, click.points_xy), click_length / 2)
            crop = crop_around(likely, sample.image.size_hw)
        by_view[teacher.view(sample.image, crop)].append(Prompt(None, click.points_xy, click.label))
    for box, points in boxes:
        crop = crop_around(box.xyxy, sample.image.size_hw) if zoom else None
        by_view[teacher.view(sample.image, crop)].append(Prompt(box.xyxy, points, box.label))
    return by_view


def _mask_for_box(answer: Answer, view: View, box: BoxXYXY, clip: bool) -> _Found:
    """The mask's doubt grows as it spills out of the box or fails to reach the box's sides."""
    window = box_window(box, view.image.size_hw, _BOX_MARGIN)
    found = _mask_in_window(answer.logits[0], view, window)
    kept = window if clip else box_window(view.region_xyxy, view.image.size_hw)
    pixels = found if clip else _mask_in_window(answer.logits[0], view, kept)
    if (spanned := extent(found)) is None:
        return kept, pixels, 1.0
    offset = (window[1].start, window[0].start) * 2
    fit = box_iou(tuple(np.add(spanned, offset)), box)
    left, top, right, bottom = view.region_xyxy
    answered = (answer.logits[0] > 0).mean() * (right - left) * (bottom - top)
    inside = min(np.count_nonzero(found) / max(answered, 1), 1)
    return kept, pixels, float(1 - answer.scores[0].clip(0, 1) * inside * np.sqrt(fit))


def _mask_for_click(answer: Answer, view: View, agreement: float | None) -> _Found:
    """Take the best-scoring candidate that is not the whole scene.

    `agreement` is the answer's IoU with the student's mask, if the answer was revised.
    """
    largest = _LARGEST_CLICKED_IN_CROP if view.crop_xyxy else _LARGEST_CLICKED
    is_scene = (answer.logits > 0).mean(axis=(1, 2)) > largest
    best = int(np.argmax(answer.scores - is_scene))
    window = box_window(view.region_xyxy, view.image.size_hw)
    found = _mask_in_window(answer.logits[best], view, window)
    found &= not (view.crop_xyxy and is_scene[best])
    trust = (1 - _CLICK_DOUBT) * float(answer.scores[best].clip(0, 1)) if found.any() else 0
    return window, found, 1 - (trust if agreement is None else agreement)


def _mask_in_window(
    logits: NDArray[np.float32], view: View, window: tuple[slice, slice]
) -> NDArray[np.bool_]:
    """A view's mask in one window of the image, at the image's own resolution."""
    (rows, columns), (left, top, right, bottom) = window, view.region_xyxy
    scale = np.divide(logits.shape[::-1], (right - left, bottom - top))
    corners = (
        np.array([[columns.start, rows.start], [columns.stop, rows.stop]]) - (left, top)
    ) * scale
    source = tuple(corners.clip(0, logits.shape[::-1]).ravel())
    size = columns.stop - columns.start, rows.stop - rows.start
    return np.asarray(Image.fromarray(logits).resize(size, Image.Resampling.BILINEAR, source)) > 0
