"""Put one entry's labels on its image: the chosen classes, in upright pixels, checked."""

import filecmp
import hashlib
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import numpy as np

from camoseg.imaging.images import ImageFile
from camoseg.imaging.orientation import upright_mask, upright_points, upright_size
from camoseg.labels.drafts import EDITED_CLASS, Draft, Drafts, draft_classes, kept_classes
from camoseg.labels.drawing import SPECIAL_CLASSES, Drawing, MaskFile, Regions
from camoseg.labels.formats.entry import Entry
from camoseg.labels.masks import OBJECT, Mask, mask_digest, read_mask_file
from camoseg.labels.sample import Decision
from camoseg.labels.shapes import Box, Click, Polygon, Region, Runs, Shape
from camoseg.storage.problems import BadFile, Problems

_FAR = 2  # in image sizes: a polygon that reaches this far outside is in other units


@dataclass
class Aligned:
    file: Path
    drawing: Drawing | None = None
    mask: Mask | None = None  # the drawing, rendered
    boxes: list[Box] = field(default_factory=list)
    clicks: list[Click] = field(default_factory=list)
    says_empty: bool = False
    by_model: bool = False
    doubt: float = 0  # the model's, if it is known
    is_draft: bool = False  # exported, and unedited since
    rule: str | None = None
    classes: frozenset[str] = frozenset()
    decision: Decision | None = None
    is_unrecorded_draft: bool = False  # so it may have been corrected, but we cannot tell

    @property
    def is_drawn(self) -> bool:
        """Whether a person drew any of it."""
        return (self.mask is not None and not self.by_model) or bool(self.boxes or self.clicks)

    @property
    def digest(self) -> str:
        content = hashlib.sha256(f"{self.says_empty} {self.by_model}".encode())
        if self.mask is not None:
            content.update(np.packbits(self.mask == OBJECT).data)
            content.update(np.packbits(self.mask > OBJECT).data)
        for prompts in (self.boxes, self.clicks):
            content.update(b"|".join(prompt.points_xy.tobytes() for prompt in prompts) + b"/")
        return content.hexdigest()


def align(
    entry: Entry,
    image: ImageFile,
    keep: frozenset[str] | None,
    problems: Problems,
    drafts: Drafts | None = None,
) -> Aligned:
    if entry.decision:
        return _decided(entry, image, problems)
    if entry.warning:
        problems.warn(entry.file, entry.warning)
    read = partial(_from_mask_file if entry.is_mask_file else _from_shapes, entry, image)
    aligned = read(keep, problems)
    if exported := drafts.of(image.path) if drafts else []:
        # A record is of every class, whichever of them are wanted now.
        whole = aligned.mask if keep is None else read(None, Problems()).mask
        return _compared(aligned, whole, exported, entry)
    return _unless_recorded(aligned, [])


def _compared(aligned: Aligned, whole: Mask | None, exported: list[Draft], entry: Entry) -> Aligned:
    """A label of an image whose mask was exported: the same, corrected or deleted."""
    if whole is None or not (found := whole == OBJECT).any():
        # Neither a model's blank nor a deleted draft says that nothing is there.
        is_returned = any(draft.record < entry.draft_records for draft in exported)
        return (
            replace(aligned, drawing=None, mask=None, says_empty=False) if is_returned else aligned
        )
    for draft in exported if aligned.mask is not None else []:
        is_own = draft.record >= entry.draft_records and not draft.classes & aligned.classes
        if draft.is_same(found, exactly=is_own):  # what comes before an export is the user's own
            return replace(aligned, by_model=True, is_draft=True, doubt=draft.doubt)
    return _unless_recorded(aligned, exported)


def _unless_recorded(aligned: Aligned, exported: list[Draft]) -> Aligned:
    """A mask of a draft's class is the model's, unless its own export's record says otherwise."""
    unknown = draft_classes(aligned.classes).difference(*(draft.classes for draft in exported))
    if unknown and aligned.mask is not None and EDITED_CLASS not in aligned.classes:
        return replace(aligned, by_model=True, is_draft=True, is_unrecorded_draft=True)
    return aligned


def _from_mask_file(
    entry: Entry, image: ImageFile, keep: frozenset[str] | None, _: Problems
) -> Aligned:
    keep = keep and kept_classes(keep, (entry.mask_classes or {}).values())
    found = read_mask_file(entry.file, entry.mask_classes, keep)
    turn = _turn(entry, found.mask.shape, image)
    drawing = MaskFile(entry.file, entry.mask_classes, keep, turn)
    aligned = Aligned(entry.file, drawing, upright_mask(found.mask, turn), by_model=found.ours)
    return replace(aligned, doubt=entry.doubt, rule=found.rule, classes=found.classes)


def _from_shapes(
    entry: Entry, image: ImageFile, keep: frozenset[str] | None, problems: Problems
) -> Aligned:
    frame_hw = entry.size_hw or image.size_hw
    turn = _turn(entry, frame_hw, image) if entry.shapes else 1
    shapes = [replace(shape, label=shape.label.strip()) for shape in entry.shapes]
    objects = [shape.label for shape in shapes if shape.label not in SPECIAL_CLASSES]
    aligned = Aligned(entry.file, classes=frozenset(objects))
    wanted = aligned.classes if keep is None else aligned.classes & kept_classes(keep, objects)
    aligned.says_empty = not wanted and (bool(entry.shapes) or entry.blank_is_empty)
    regions: list[Region] = []
    for shape in shapes:
        is_region = isinstance(shape, Polygon | Runs)
        if shape.label not in wanted and not (is_region and shape.label in SPECIAL_CLASSES):
            continue
        match _in_frame(shape, frame_hw, entry.relative):
            case Polygon() | Runs() as region:
                regions.append(region)
            case Box() as box:
                aligned.boxes.append(Box(box.label, upright_points(box.points_xy, frame_hw, turn)))
            case Click() as click:
                aligned.clicks.append(
                    Click(click.label, upright_points(click.points_xy, frame_hw, turn))
                )
            case None:
                problems.warn(
                    entry.file,
                    f"left out a {type(shape).__name__.lower()} of class {shape.label!r} on "
                    f"{image.path.name} that has no size or lies outside the image. Draw it again.",
                )
    if any(region.label in wanted for region in regions) or (regions and aligned.says_empty):
        aligned.drawing = Regions(tuple(regions), frame_hw, turn)
        aligned.mask = aligned.drawing.render()
    return aligned


def _decided(entry: Entry, image: ImageFile, problems: Problems) -> Aligned:
    seen = entry.reviewed_image
    if seen and seen.is_file() and not filecmp.cmp(seen, image.path):
        message = f"has a decision on {seen}, which is not {image.path}. It is left out."
        problems.warn(entry.file, f"{message} Add that image to use it.")
        return Aligned(entry.file)
    if entry.accepted_mask is None:
        return Aligned(entry.file, says_empty=entry.decision == "empty", decision=entry.decision)
    drawn = align(Entry(entry.accepted_mask, entry.image, is_mask_file=True), image, None, problems)
    assert drawn.mask is not None
    if drawn.by_model and mask_digest(drawn.mask == OBJECT) != entry.accepted_digest:
        raise BadFile(
            entry.file,
            f"accepts another mask than the one now in {entry.accepted_mask}. Review it again.",
        )
    if not drawn.mask.any():
        return Aligned(entry.file, says_empty=True, decision="empty")
    return replace(drawn, rule=None, decision="accept")  # if it was edited since, it is true


def _turn(entry: Entry, size_hw: tuple[int, ...], image: ImageFile) -> int:
    """The orientation that makes a label upright: the image's, if it fits only the raw pixels."""
    if size_hw == image.size_hw:
        return 1
    if size_hw == upright_size(image.size_hw, image.orientation):
        return image.orientation
    subject = "is" if entry.is_mask_file else f"labels {entry.image} as"
    raise BadFile(
        entry.file,
        f"{subject} {size_hw[1]}x{size_hw[0]} but {image.path} is "
        f"{image.size_hw[1]}x{image.size_hw[0]}. Export the labels at the images' size.",
    )


def _in_frame(shape: Shape, frame_hw: tuple[int, int], relative: bool) -> Shape | None:
    """The shape in pixels, cut to the frame, or None if nothing is left of it."""
    if isinstance(shape, Runs):
        if shape.order == "F" and tuple(shape.size_hw) != frame_hw:
            raise ValueError("a run-length mask is not of its image's size")
        return shape if shape.patch(frame_hw)[2].any() else None
    limit = np.array(frame_hw[::-1], np.float64)
    points_xy = shape.points_xy * limit if relative else shape.points_xy
    if isinstance(shape, Click):
        inside = points_xy[((points_xy >= 0) & (points_xy <= limit)).all(axis=1)]
        return Click(shape.label, inside) if len(inside) else None
    extent = np.stack([points_xy.min(axis=0), points_xy.max(axis=0)]).clip(0, limit)
    if (extent[1] - extent[0]).min() < 0.5:
        return None
    if isinstance(shape, Box):
        return Box(shape.label, extent)
    if np.abs(points_xy - limit / 2).max() > (_FAR + 0.5) * limit.max():
        raise ValueError("a polygon reaches far outside the image")
    polygon = Polygon(shape.label, points_xy)
    return polygon if polygon.patch(frame_hw)[2].any() else None
