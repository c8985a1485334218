"""Combine all that the label files say of one image into its sample."""

import hashlib
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from camoseg.imaging.geometry import box_iou, box_window, extent
from camoseg.imaging.images import ImageFile
from camoseg.labels.alignment import Aligned
from camoseg.labels.masks import OBJECT
from camoseg.labels.sample import Kind, Sample
from camoseg.labels.shapes import Box, Click
from camoseg.storage.problems import Problems

_MOST_DOUBT = 0.5  # a model's mask with more doubt is drawn again in training


def merge(
    image: ImageFile, name: str, sources: Sequence[Sequence[Aligned]], problems: Problems
) -> tuple[Sample, NDArray[np.bool_] | None]:
    """The sample and its drawn objects. `sources` has the labels of each `--labels` in turn.

    A decision from a review replaces the labels before it, unless those are a whole true mask. A
    label from `annotate` replaces all the labels before it.
    """
    finals = [n for n, source in enumerate(sources) if any(a.is_final for a in source)]
    sources = _without_overruled_detections(sources[max(finals, default=0) :])
    others = [[_without_failed_mask(a) for a in source if not a.decision] for source in sources]
    sample, found = _merge(image, name, others, problems)
    decided = [
        (n, aligned) for n, source in enumerate(sources) for aligned in source if aligned.decision
    ]
    if not decided and sample.kind == "unlabelled":
        for failed in (a for source in sources for a in source if a.is_failed):
            problems.warn(
                failed.file,
                f"lacks an object that the model failed to draw on {image.path.name}, so that "
                "mask is not used. Draw the object, or give its box or click too.",
            )
    is_last = all(a.is_detected for source in sources[1:] for a in source)
    is_accepted = finals and is_last and any(a.by_model for a in sources[0])
    if is_accepted and not decided:
        return replace(sample, decision="accept"), found
    if not decided or sample.is_true:
        return sample, found
    number, last = decided[-1]
    if later := next((p for source in others[number + 1 :] for p in source if p.is_drawn), None):
        problems.warn(
            last.file,
            f"has a decision on {image.path.name} that yields to {later.file}, which comes later. "
            "For the decision to count, give it as the last --labels.",
        )
        return sample, found
    ignored = sample.ignored
    sample, found = _merge(image, name, [[last]], problems)
    return replace(sample, decision=last.decision, ignored=ignored), found


def _without_overruled_detections(
    sources: Sequence[Sequence[Aligned]],
) -> Sequence[Sequence[Aligned]]:
    """A detector adds no object to a person's mask, or to an image that a person found empty."""
    whole = [
        aligned
        for source in sources
        for aligned in source
        if not aligned.is_detected
        if aligned.is_final or aligned.says_empty or (aligned.drawing and not aligned.by_model)
    ]

    def overruled(detected: Aligned) -> Aligned:
        """A box that a mask covers stays, to give its class."""
        masks = [aligned.mask == OBJECT for aligned in whole if aligned.mask is not None]
        covered = [box for box in detected.boxes if any(_covers_box(m, box) for m in masks)]
        return Aligned(detected.file, boxes=covered, is_detected=True)

    return [[overruled(a) if whole and a.is_detected else a for a in source] for source in sources]


def _without_failed_mask(aligned: Aligned) -> Aligned:
    """Drop a model's mask that lacks an object, since the object would be learned as background."""
    return replace(aligned, drawing=None, mask=None) if aligned.is_failed else aligned


def _merge(
    image: ImageFile, name: str, sources: Sequence[Sequence[Aligned]], problems: Problems
) -> tuple[Sample, NDArray[np.bool_] | None]:
    """A later mask replaces an earlier one, but a model's never replaces a person's label."""
    drawn: Aligned | None = None
    is_known_empty = False
    for source in sources:
        masks = [aligned for aligned in source if aligned.mask is not None]
        if rival := next((other for other in masks[1:] if other.digest != masks[0].digest), None):
            problems.error(
                rival.file,
                f"disagrees with {masks[0].file}: they give different masks for {image.path}. "
                "Remove one, or give --labels only the file that you mean.",
            )
        if masks:
            is_outranked = masks[0].by_model and (is_known_empty or (drawn and not drawn.by_model))
            drawn = drawn if is_outranked else masks[0]
        elif source and drawn and drawn.is_draft:
            drawn = None  # the user deleted the draft in their editor
        elif drawn and drawn.by_model and any(aligned.says_empty for aligned in source):
            drawn = None
        is_known_empty |= any(aligned.says_empty for aligned in source)
    everything = [aligned for source in sources for aligned in source]
    found = drawn.mask == OBJECT if drawn and drawn.mask is not None else None
    boxes = tuple(box for p in everything for box in p.boxes if not _covers_box(found, box))
    clicks = tuple(c for p in everything for c in p.clicks if not _covers_click(found, c))

    has_mask = found is not None and bool(found.any())
    denials = [p for p in everything if p.says_empty or (p is drawn and not has_mask)]
    kind: Kind = "unlabelled"
    if boxes or clicks:
        kind = "click" if clicks else "box"
    elif drawn and drawn.by_model:
        kind = "model"
    elif has_mask or denials:
        kind = "mask" if has_mask else "empty"
    if denials and (has_mask or boxes or clicks):
        problems.warn(
            denials[0].file,
            f"says that {image.path.name} is empty, but another label has an object there, "
            "which is used. Remove whichever is wrong.",
        )
    digest = hashlib.sha256("".join(p.digest for p in everything).encode()).hexdigest()[:16]
    sample = Sample(image, name, kind, drawn.drawing if drawn else None, boxes, clicks, digest)
    is_unprompted = kind == "model" and not any(p.boxes or p.clicks for p in everything)
    is_doubted = is_unprompted and drawn is not None and drawn.doubt > _MOST_DOUBT
    ignored = tuple(aligned.ignored for aligned in everything if aligned.ignored)
    sample = replace(sample, is_doubted=is_doubted, ignored=ignored)
    return (_with_classes(sample, drawn, everything) if drawn else sample), found


def _with_classes(sample: Sample, drawn: Aligned, everything: Sequence[Aligned]) -> Sample:
    """A drawing without classes takes them from the boxes and clicks that it covers."""
    sample = replace(sample, drawn_classes=drawn.drawn_classes, is_model_drawn=drawn.by_model)
    if drawn.drawn_classes:
        return sample
    left = {*sample.boxes, *sample.clicks}
    given: list[Box | Click] = [box for aligned in everything for box in aligned.boxes]
    given += [click for aligned in everything for click in aligned.clicks]
    covered = tuple(prompt for prompt in given if prompt.class_name and prompt not in left)
    classes = frozenset(filter(None, (prompt.class_name for prompt in covered)))
    return replace(sample, covered=covered, drawn_classes=classes)


def _covers_box(found: NDArray[np.bool_] | None, box: Box) -> bool:
    """Whether the mask already has this box's object, and not just a neighbour's edge."""
    if found is None:
        return False
    rows, columns = box_window(box.xyxy, found.shape)
    inside = found[rows, columns]
    if (spanned := extent(inside)) is None:
        return False
    reach = box_iou(spanned, (0, 0, inside.shape[1], inside.shape[0]))
    # A box's own object ends near the box's sides. A region that continues well outside the box
    # may be a different object, so it must fill much more of the box to count.
    runs_on = found[box_window(box.xyxy, found.shape, margin=0.15)].sum() > 1.1 * inside.sum()
    return bool(reach >= 0.8 and inside.mean() >= 0.3) if runs_on else reach >= 0.5


def _covers_click(found: NDArray[np.bool_] | None, click: Click) -> bool:
    if found is None:
        return False
    columns, rows = np.minimum(click.points_xy.astype(int), np.array(found.shape[::-1]) - 1).T
    return bool(found[rows, columns].mean() >= 0.5)
