"""Check one entry against its image, and convert its chosen classes to upright pixels."""

import filecmp
import hashlib
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import numpy as np

from camoseg.imaging.identity import is_same_photo
from camoseg.imaging.images import ImageFile
from camoseg.imaging.orientation import upright_mask, upright_points, upright_size
from camoseg.labels.drafts import Draft, Drafts, draft_classes, kept_classes
from camoseg.labels.drawing import SPECIAL_CLASSES, Drawing, MaskFile, Regions
from camoseg.labels.formats.entry import Entry
from camoseg.labels.index import FAILED_DOUBT
from camoseg.labels.mask_notes import mask_digest
from camoseg.labels.mask_objects import mask_behind, read_chosen
from camoseg.labels.mask_values import MaskValues
from camoseg.labels.masks import IGNORE, OBJECT, Mask
from camoseg.labels.sample import Decision
from camoseg.labels.shapes import Box, Click, Polygon, Region, Runs, Shape, corners
from camoseg.labels.special_classes import (
    BACKGROUND_CLASS,
    EDITED_CLASS,
    IGNORE_CLASS,
    NO_CLASS,
    class_of,
    mark_of,
    standard_name,
)
from camoseg.storage.problems import BadFile, Problems

_FAR = 2  # in image sizes: a polygon that reaches this far outside is in other units


@dataclass
class Aligned:
    """What one label file says of one image."""

    file: Path
    drawing: Drawing | None = None
    mask: Mask | None = None  # the drawing, rendered
    ignored: Regions | None = None  # areas to ignore, from a label that has no drawing
    boxes: list[Box] = field(default_factory=list)
    clicks: list[Click] = field(default_factory=list)
    says_empty: bool = False
    by_model: bool = False
    is_detected: bool = False  # the shapes are a detector's
    doubt: float = 0  # the model's doubt in its mask, if that is known
    is_draft: bool = False  # exported, and unedited since
    rule: str | None = None
    values: MaskValues | None = None  # of a mask file
    classes: frozenset[str] = frozenset()  # every name in the file, whether chosen or not
    drawn_classes: frozenset[str] = frozenset()  # of the drawing's objects
    decision: Decision | None = None
    is_unrecorded_draft: bool = False  # a draft without its export's record: edits cannot be seen
    is_final: bool = False  # saved in `annotate`, where a person sees and edits the earlier labels

    @property
    def is_drawn(self) -> bool:
        """Whether a person drew a mask, a box or a click."""
        return (self.mask is not None and not self.by_model) or bool(self.boxes or self.clicks)

    @property
    def is_failed(self) -> bool:
        """Whether this is a model's mask that lacks an object which the model should have drawn."""
        return self.by_model and self.doubt >= FAILED_DOUBT

    @property
    def digest(self) -> str:
        content = hashlib.sha256(f"{self.says_empty} {self.by_model}".encode())
        if self.mask is not None:
            content.update(np.packbits(self.mask == OBJECT).data)
            content.update(np.packbits(self.mask > OBJECT).data)
        for prompts in (self.boxes, self.clicks):
            content.update(b"|".join(prompt.points_xy.tobytes() for prompt in prompts) + b"/")
        if self.ignored:
            content.update(np.packbits(self.ignored.render() == IGNORE).data)
        return content.hexdigest()


def align(
    entry: Entry,
    image: ImageFile,
    keep: frozenset[str] | None,
    problems: Problems,
    drafts: Drafts | None = None,
) -> Aligned:
    """`keep` holds the foreground classes, or None for all. `drafts` are the exported masks."""
    if entry.decision:
        return _from_decision(entry, image, keep, problems)
    exported = drafts.of(image.path) if drafts else []
    if _is_for_another_photo(entry, image, exported):
        message = f"was drawn on another photo than {image.path}, so it is left out."
        problems.warn(entry.file, f"{message} Add that photo to use it.")
        return Aligned(entry.file)
    if entry.drawn_on:
        # --classes may be meant for other labels, so an object without a class is always kept.
        aligned = _from_shapes(entry, image, keep and keep | {NO_CLASS}, problems)
        return replace(aligned, by_model=entry.is_accepted, is_final=True)
    if entry.warning:
        problems.warn(entry.file, entry.warning)
        return Aligned(entry.file)  # its other shapes would teach that object as background
    read = partial(_from_mask_file if entry.is_mask_file else _from_shapes, entry, image)
    aligned = read(keep, problems)
    if exported:
        # An export's record covers every class, so compare it with the unfiltered mask.
        whole = aligned if keep is None else read(None, Problems())
        return _compare_with_drafts(aligned, whole, exported, entry)
    return _mark_unrecorded_draft(aligned, [])


def _is_for_another_photo(entry: Entry, image: ImageFile, exported: list[Draft]) -> bool:
    """Names recur on every camera card, so `annotate` and `export` record the photos too."""
    names = *(shape.label for shape in entry.shapes), *(entry.mask_classes or {}).values()
    marks = draft_classes(names if exported else ())
    drafted = (draft.photo for draft in exported if draft.classes & marks)
    photos = [photo for photo in (entry.drawn_on, *drafted) if photo]
    can_compare = bool(photos and image.digest)  # scoring has no photo
    return can_compare and not any(is_same_photo(image, photo) for photo in photos)


def _compare_with_drafts(
    aligned: Aligned, whole: Aligned, exported: list[Draft], entry: Entry
) -> Aligned:
    """Work out whether an exported mask has come back unchanged, corrected or deleted."""
    if whole.mask is None or not (found := whole.mask == OBJECT).any():
        # Neither a model's blank nor a deleted draft says that nothing is there.
        is_returned = any(draft.record < entry.draft_records for draft in exported)
        if any(draft.is_blank and draft.doubt >= FAILED_DOUBT for draft in exported):
            aligned = replace(aligned, ignored=None) if is_returned else aligned  # the failed boxes
        return (
            replace(aligned, drawing=None, mask=None, says_empty=False) if is_returned else aligned
        )
    for draft in exported if aligned.mask is not None else []:
        is_own = draft.record >= entry.draft_records and not draft.classes & draft_classes(
            aligned.classes
        )
        # A label given before the export is the user's own, even if it is close to the draft.
        if entry.lacks_detections or draft.is_same(found, exactly=is_own):
            if (
                whole.drawing
                and draft.by_class
                and draft.has_other_classes(whole.drawing.objects())
            ):
                continue
            return replace(aligned, by_model=True, is_draft=True, doubt=draft.doubt)
    return _mark_unrecorded_draft(aligned, exported)


def _mark_unrecorded_draft(aligned: Aligned, exported: list[Draft]) -> Aligned:
    """Count a mask of a draft class as a model's, if its export's record was not given."""
    unknown = draft_classes(aligned.classes).difference(*(draft.classes for draft in exported))
    if unknown and aligned.mask is not None and EDITED_CLASS not in map(mark_of, aligned.classes):
        return replace(aligned, by_model=True, is_draft=True, is_unrecorded_draft=True)
    return aligned


def _from_mask_file(
    entry: Entry, image: ImageFile, keep: frozenset[str] | None, _: Problems
) -> Aligned:
    if original := mask_behind(entry.file):
        entry = replace(entry, file=original, mask_classes=None)
    keep = keep and kept_classes(keep, (entry.mask_classes or {}).values())
    found = read_chosen(entry.file, entry.mask_classes, keep)
    _require_background_name(entry, found.meaning)
    turn = _label_orientation(entry, found.mask.shape, image)
    is_plain = not found.has_classes and len(found.meaning.objects) < 2
    drawing = MaskFile(entry.file, entry.mask_classes, keep, turn, is_plain)
    aligned = Aligned(entry.file, drawing, upright_mask(found.mask, turn), by_model=found.ours)
    if found.has_classes:
        aligned.drawn_classes = _classes_of(found.classes & keep if keep else found.classes)
    if found.has_classes or keep:  # otherwise the names are only numbers or colours
        aligned.classes = found.classes
    return replace(aligned, doubt=found.doubt, rule=found.rule, values=found.meaning)


def _require_background_name(entry: Entry, values: MaskValues) -> None:
    """A list that omits the background would give every class its neighbour's name."""
    names = entry.mask_classes or {}
    is_one_short = len(names) in values.objects and len(names) not in names
    if 0 in names and is_one_short and standard_name(names[0]) != BACKGROUND_CLASS:
        raise BadFile(
            entry.file.parent,
            f"has {entry.file.name} with the value {len(names)}, which its list of class names "
            f"lacks. The first line, {names[0]!r}, names 0, so begin the list with background.",
        )


def _classes_of(names: Iterable[str]) -> frozenset[str]:
    return frozenset(filter(None, map(class_of, names))) - SPECIAL_CLASSES.keys()


def _from_shapes(
    entry: Entry, image: ImageFile, keep: frozenset[str] | None, problems: Problems
) -> Aligned:
    frame_hw = entry.size_hw or image.size_hw
    turn = _label_orientation(entry, frame_hw, image) if entry.shapes else 1
    shapes = [replace(shape, label=standard_name(shape.label, keep)) for shape in entry.shapes]
    objects = [shape.label for shape in shapes if shape.label not in SPECIAL_CLASSES]
    aligned = Aligned(entry.file, classes=frozenset(objects), is_detected=entry.is_detected)
    wanted = aligned.classes if keep is None else aligned.classes & kept_classes(keep, objects)
    # An area to ignore may hold an object, so by itself it does not say that the image is empty.
    is_annotated = bool(entry.drawn_on) or any(shape.label != IGNORE_CLASS for shape in shapes)
    aligned.says_empty = not wanted and (is_annotated if shapes else entry.blank_is_empty)
    regions: list[Region] = []
    for shape in shapes:
        is_region = isinstance(shape, Polygon | Runs)
        is_ignored = shape.label == IGNORE_CLASS and not isinstance(shape, Click)
        is_hole = shape.label == BACKGROUND_CLASS and is_region
        if not (shape.label in wanted or is_ignored or is_hole):
            continue
        match _in_frame(shape, frame_hw, entry.relative):
            case Polygon() | Runs() as region:
                regions.append(region)
            case Box() as box if is_ignored:
                regions.append(Polygon(IGNORE_CLASS, corners(box.points_xy)))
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
        aligned.drawing = Regions(_backdrops_first(regions, frame_hw), frame_hw, turn)
        aligned.mask = aligned.drawing.render()
        aligned.drawn_classes = _classes_of(region.label for region in regions)
    elif any(region.label == IGNORE_CLASS for region in regions):
        aligned.ignored = Regions(tuple(regions), frame_hw, turn)
    return aligned


def _backdrops_first(regions: list[Region], frame_hw: tuple[int, int]) -> tuple[Region, ...]:
    """Move to the front each background region that is too large to be a hole in an object.

    COCO and YOLO do not store the order of layers, and a backdrop painted last would erase all.
    """
    if all(region.label != BACKGROUND_CLASS for region in regions):
        return tuple(regions)
    box_areas = {region: region.patch(frame_hw)[2].size for region in regions}
    objects = [area for region, area in box_areas.items() if region.label not in SPECIAL_CLASSES]
    largest_hole = max([frame_hw[0] * frame_hw[1] / 2, *objects])
    return tuple(
        sorted(regions, key=lambda r: r.label != BACKGROUND_CLASS or box_areas[r] <= largest_hole)
    )


def _from_decision(
    entry: Entry, image: ImageFile, keep: frozenset[str] | None, problems: Problems
) -> Aligned:
    seen = entry.reviewed_image
    if seen and seen.is_file() and not filecmp.cmp(seen, image.path):
        message = f"has a decision on {seen}, which is not {image.path}. It is left out."
        problems.warn(entry.file, f"{message} Add that image to use it.")
        return Aligned(entry.file)
    if entry.accepted_mask is None:
        return Aligned(entry.file, says_empty=entry.decision == "empty", decision=entry.decision)
    accepted = Entry(entry.accepted_mask, entry.image, is_mask_file=True)
    drawn = align(accepted, image, None, problems)
    assert drawn.mask is not None
    if drawn.by_model and mask_digest(drawn.mask == OBJECT) != entry.accepted_digest:
        raise BadFile(
            entry.file,
            f"accepts another mask than the one now in {entry.accepted_mask}. Review it again.",
        )
    drawn = align(accepted, image, keep, problems) if keep else drawn
    if drawn.mask is None or not (drawn.mask == OBJECT).any():
        return Aligned(entry.file, says_empty=True, decision="empty")
    # The person's verdict replaces the model's doubt. A mask edited since then is a true mask.
    return replace(drawn, rule=None, values=None, doubt=0, decision="accept")


def _label_orientation(entry: Entry, size_hw: tuple[int, ...], image: ImageFile) -> int:
    """The EXIF orientation to apply to a label: 1, unless it fits only the unrotated image."""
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
    polygon = replace(shape, points_xy=points_xy)
    return polygon if polygon.patch(frame_hw)[2].any() else None
