"""What every reader returns: an entry for each image that a label file mentions."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from camoseg.imaging.images import ImageFile
from camoseg.labels.drafts import Drafts
from camoseg.labels.sample import Decision
from camoseg.labels.shapes import Shape
from camoseg.labels.special_classes import class_of
from camoseg.storage.problems import Problems


@dataclass(slots=True)
class Entry:
    """The labels that one file gives for one image, before they are paired with that image."""

    file: Path
    image: str  # the image's path as the label gives it; only ever compared, never opened
    shapes: list[Shape] = field(default_factory=list)
    size_hw: tuple[int, int] | None = None  # of the image that the shapes were drawn on, if stated
    relative: bool = False  # coordinates are fractions of the width and height
    blank_is_empty: bool = False  # having no shapes means "no object", and not "unlabelled"
    named_after_image: bool = False  # `image` is the label file's own path, with its own ending
    is_mask_file: bool = False
    part_name: str | None = None  # the leaf_2 of a mask at frog/leaf_2.png or frog_leaf_2.png
    mask_classes: Mapping[int, str] | None = None
    alias: str | None = None  # another path to try if `image` matches no image
    is_implied: bool = False  # by the name of the image's folder; the image need not be given
    warning: str | None = None  # why the labels are incomplete, and so are not used
    lacks_detections: bool = False  # some were dropped, for their class or low confidence
    detections: int = 0  # how many of the shapes came with a detector's confidence
    draft_records: int = 0  # how many records of drafts were read up to and with this --labels
    decision: Decision | None = None
    reviewed_image: Path | None = None  # the file that the decision was made on, if known
    accepted_mask: Path | None = None
    accepted_digest: str = ""  # of the mask that the reviewer saw
    drawn_on: ImageFile | None = None  # for a label from `annotate`: the image that the person saw
    is_accepted: bool = False  # the shapes are a model's, and a person accepted them unchanged

    @property
    def is_detected(self) -> bool:
        """Whether a detector gave every shape."""
        return 0 < self.detections == len(self.shapes)

    def note_unplaced(self, label: str) -> None:
        """Record that the image shows an object whose position the file does not give."""
        self.blank_is_empty = False
        self.warning = (
            f"says that {self.image} shows {label!r}, but not where. "
            "Such images count as unlabelled; add a box to use the label."
        )


@dataclass
class Reading:
    """The options and the running totals that all readers share."""

    problems: Problems
    min_confidence: float
    keep: frozenset[str] | None = None  # --classes
    classes: set[str] = field(default_factory=set)  # declared in the files, whether used or not
    class_order: dict[str, int] = field(default_factory=dict)  # as the files declare them
    vague_classes: set[str] = field(default_factory=set)  # no class at all, beside finer ones
    unmatched: int = 0  # entries whose image was not given
    unconfident: int = 0  # detections under `min_confidence`
    drafts: Drafts = field(default_factory=Drafts)  # masks that camoseg exported
    task_images: dict[str, str] = field(default_factory=dict)  # by Label Studio's task id

    def declare(self, names: Iterable[str]) -> None:
        """Note a file's list of classes."""
        for name in names:
            self.classes.add(name)
            self.class_order.setdefault(class_of(name.strip()) or "", len(self.class_order))

    def wants(self, label: str) -> bool:
        return self.keep is None or label.strip() in self.keep

    def add(self, entry: Entry, shapes: Iterable[Shape], confidence: Any = None) -> None:
        """Add one object's shapes to `entry`, unless a detector gave it too low a confidence.

        Detectors miss hidden objects, so their output never proves an image empty. Detections of
        other classes are therefore dropped here, which leaves the image unlabelled. A confidence
        of exactly 1 is what converters write for a person's label.
        """
        if confidence in (None, "") or (value := float(confidence)) == 1:
            entry.shapes += shapes
            return
        if not 0 <= value <= 1:
            raise ValueError(f"a confidence of {value} is not from 0 to 1")
        entry.blank_is_empty = False
        self.unconfident += value < self.min_confidence
        for shape in shapes:
            self.classes.add(shape.label.strip())
            if value >= self.min_confidence and self.wants(shape.label):
                entry.shapes.append(shape)
                entry.detections += 1
            else:
                entry.lacks_detections = True
