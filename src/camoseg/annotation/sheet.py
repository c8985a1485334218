"""One open image and its label: add prompts, get masks, and save."""

from dataclasses import replace
from typing import TYPE_CHECKING, Literal

import numpy as np
from numpy.typing import NDArray

from camoseg.annotation.areas import Area
from camoseg.annotation.label import Label, Shape
from camoseg.annotation.photos import label_of
from camoseg.annotation.quality import is_unaided_due
from camoseg.annotation.store import Version
from camoseg.errors import CamosegError
from camoseg.imaging.geometry import BoxXYXY
from camoseg.imaging.images import ImageFile
from camoseg.labels.sample import Sample

if TYPE_CHECKING:
    from camoseg.annotation.annotator import Annotator

Source = Literal["blank", "draft", "saved", "given", "proposal", "withheld"]
"""Where a sheet's label came from. `withheld` is blank because the proposal is not shown."""


class Sheet:
    """Coordinates are the upright image's pixels. Objects are referred to by their index."""

    def __init__(
        self,
        annotator: "Annotator",
        number: int,
        label: Label | None = None,
        version: Version | None = None,
    ) -> None:
        """Without a label, the sheet starts from the image's unfinished, saved or given label."""
        self._annotator, self.number = annotator, number
        self.name, self.image = annotator.names[number], annotator.photos.image(number)
        self.version = version or annotator.store.version(number)
        self.visible_xyxy: BoxXYXY | None = None  # set it to have SAM look more closely there
        self.source: Source = "draft"
        self.label = label or self._stored()
        if self.label.size_hw != self.image.size_hw:
            raise CamosegError(f"The label is not of the size of {self.name}.")

    @property
    def objects(self) -> tuple[Shape, ...]:
        """Each has a `mask` and a `class_name`."""
        return self.label.shapes

    @property
    def mask(self) -> NDArray[np.bool_]:
        """(H, W), of all the objects."""
        return self.label.area().mask()

    def propose(self, *, always: bool = False) -> bool:
        """Fill a blank sheet with the model's objects, and return whether there was a proposal.

        Unless `always`, some images get none, so that their labels can score the proposals.
        """
        annotator, photos = self._annotator, self._annotator.photos
        if self.source != "blank" or self.objects:
            return False
        sample = photos.given(self.number)
        if not sample and annotator.offers_run_mask(self.number):
            sample = photos.run_mask(self.number)
        if sample:
            proposal: Label | None = self._completed(sample)
        else:
            proposal = annotator.proposal(self.number)
            if (
                proposal
                and not always
                and is_unaided_due([r for _, r in annotator.store.history()])
            ):
                self.source = "withheld"
                return False
        if proposal:
            annotator.proposed[self.number] = proposal.area()
            self.label, self.source = proposal, "proposal"
        return proposal is not None

    def add_box(self, box_xyxy: BoxXYXY, class_name: str | None = None) -> int:
        """Have SAM draw a new object inside a box, and return the object's index."""
        (left, top), (right, bottom) = np.sort(self._inside(box_xyxy), axis=0).tolist()
        if min(right - left, bottom - top) < 1:
            raise CamosegError(f"The box {tuple(box_xyxy)} covers none of {self.name}.")
        shape = replace(self._new(class_name), box_xyxy=(left, top, right, bottom))
        outliner = self._annotator.assistant().outliner
        return self._put(None, outliner.after_box(self.image, shape, self.visible_xyxy))

    def add_click(
        self,
        xy: tuple[float, float],
        index: int | None = None,
        *,
        on_object: bool = True,
        class_name: str | None = None,
    ) -> int:
        """Start an object at a point, or add the part there to object `index`, or take it away."""
        ((x, y),) = self._inside(xy).tolist()
        if (x, y) != tuple(xy):
            raise CamosegError(f"The point {tuple(xy)} is outside {self.name}.")
        if index is None and not on_object:
            raise CamosegError("To take a part away, give the index of its object.")
        shape = self._new(class_name) if index is None else self.objects[index]
        shape = replace(shape, clicks=(*shape.clicks, (x, y, on_object)))
        outliner = self._annotator.assistant().outliner
        return self._put(index, outliner.after_click(self.image, shape, self.visible_xyxy))

    def paint(
        self, mask: NDArray[np.bool_], index: int | None = None, class_name: str | None = None
    ) -> int:
        """Make an object of an (H, W) mask, or add the mask to object `index`."""
        shape = self._new(class_name) if index is None else self.objects[index]
        return self._put(index, replace(shape, area=shape.area | self._area(mask), is_by_hand=True))

    def erase(self, mask: NDArray[np.bool_]) -> None:
        """Take an (H, W) mask out of every object, and out of the area to ignore."""
        area = self._area(mask)
        for index, shape in enumerate(self.objects):
            if shape.area & area:
                self._put(index, replace(shape, area=shape.area - area, is_by_hand=True))
        self.label = replace(self.label, ignored=self.label.ignored - area)

    def ignore(self, mask: NDArray[np.bool_]) -> None:
        """Leave an (H, W) mask out of training and scoring, and out of the objects."""
        self.erase(mask)
        self.label = replace(self.label, ignored=self.label.ignored | self._area(mask))

    def set_class(self, index: int, class_name: str) -> None:
        self._put(index, replace(self.objects[index], class_name=class_name))

    def remove(self, index: int) -> None:
        gone = self.objects[index]
        self.label = replace(self.label, shapes=tuple(s for s in self.objects if s is not gone))

    def save(self) -> None:
        """Write the label to disk. The model learns it before the next proposal."""
        if not (shapes := tuple(shape for shape in self.objects if shape.area)):
            raise CamosegError(f"{self.name} has no object. If it is empty, use `save_empty`.")
        self._commit(replace(self.label, shapes=shapes))

    def save_empty(self) -> None:
        """Say that there is nothing here. An area to ignore is kept."""
        self._commit(replace(self.label, shapes=()))

    def save_draft(self) -> None:
        """Keep the work so far, without training on it."""
        self.version = self._annotator.store.save_draft(*self._place(), self.label, self.version)

    def discard_draft(self) -> None:
        self.version = self._annotator.store.save_draft(*self._place(), None, self.version)

    def skip(self) -> None:
        """Do not offer this image again. Any label or draft that it has is kept."""
        self._annotator.store.update(*self._place(), skipped=True)

    def _place(self) -> tuple[int, str, ImageFile]:
        """The image is looked up again, which fails if its file now holds another picture."""
        return self.number, self.name, self._annotator.photos.image(self.number)

    def _commit(self, label: Label) -> None:
        annotator, area = self._annotator, label.area()
        proposed = annotator.proposed.get(self.number)
        overlap = area.iou(proposed) if proposed is not None and (area or proposed) else None
        self.version = annotator.store.save(*self._place(), label, self.version, overlap)
        self.label, self.source = label, "saved"
        annotator.note_saved(self.number)

    def _stored(self) -> Label:
        annotator = self._annotator
        if record := annotator.store.records.get(self.number):
            if label := record.label("draft"):
                return label
            if label := record.label():
                self.source = "saved"
                return label
        if self.number in annotator.photos.complete and (
            given := annotator.photos.given(self.number)
        ):
            self.source = "given"
            return label_of(given, annotator.classes[0])
        self.source = "blank"
        return Label.blank(self.image.size_hw)

    def _completed(self, sample: Sample) -> Label:
        """A sample's label, with SAM's outline for each of its boxes and clicks."""
        label = label_of(sample, self._annotator.classes[0])
        sheet = Sheet(self._annotator, self.number, Label.blank(label.size_hw))
        boxes, clicks = sample.prompted_objects()
        for box, inside in boxes:
            boxed = sheet.add_box(box.xyxy, box.class_name)
            for x, y in () if inside is None else inside:
                sheet.add_click((x, y), boxed)
        for click in clicks:
            index = None
            for x, y in click.points_xy:
                index = sheet.add_click((x, y), index, class_name=click.class_name)
        drawn = tuple(replace(shape, by="model") for shape in sheet.objects if shape.area)
        return replace(label, shapes=label.shapes + drawn, is_aided=True)

    def _new(self, class_name: str | None) -> Shape:
        return Shape(Area.empty(self.image.size_hw), class_name or self._annotator.classes[0])

    def _put(self, index: int | None, shape: Shape) -> int:
        """Add an object or replace one. Changing any pixel makes the object the person's own."""
        shapes = list(self.objects)
        if index is None:
            shapes.append(shape)
        else:
            is_changed = not np.array_equal(shape.area.edges, shapes[index].area.edges)
            shapes[index] = replace(shape, by="person") if is_changed else shape
        self.label = replace(self.label, shapes=tuple(shapes))
        return len(shapes) - 1 if index is None else index

    def _inside(self, coordinates: tuple[float, ...]) -> NDArray[np.float64]:
        points_xy = np.nan_to_num(np.array(coordinates, np.float64)).reshape(-1, 2)
        return np.asarray(points_xy.clip(0, self.image.size_hw[::-1]))

    def _area(self, mask: NDArray[np.bool_]) -> Area:
        if np.shape(mask) != self.image.size_hw:
            raise CamosegError(
                f"The mask is {np.shape(mask)}, but {self.name} is {self.image.size_hw}."
            )
        return Area.of_mask(np.asarray(mask, bool))
