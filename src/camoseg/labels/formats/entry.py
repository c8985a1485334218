"""What every reader gives: one entry for each image that a label file speaks of."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from camoseg.labels.drafts import Drafts
from camoseg.labels.sample import Decision
from camoseg.labels.shapes import Shape
from camoseg.storage.problems import Problems


@dataclass(slots=True)
class Entry:
    file: Path
    image: str  # the image's path as the label gives it; only ever compared, never opened
    shapes: list[Shape] = field(default_factory=list)
    size_hw: tuple[int, int] | None = None  # the frame that the shapes were drawn on, if stated
    relative: bool = False  # coordinates are shares of the width and height
    blank_is_empty: bool = False  # without shapes: known to be empty, or merely unlabelled?
    named_after_image: bool = False  # `image` is the label file's own path, with its own ending
    is_mask_file: bool = False
    mask_classes: Mapping[int, str] | None = None
    alias: str | None = None  # another path to try, should `image` match nothing
    warning: str | None = None  # why its labels are not to be relied on
    doubt: float = 0  # of a mask file in a folder that camoseg wrote
    draft_records: int = 0  # how many came with this label's path or before it
    decision: Decision | None = None
    reviewed_image: Path | None = None  # the file that the decision was made on, if known
    accepted_mask: Path | None = None
    accepted_digest: str = ""  # of the mask that was shown


@dataclass
class Reading:
    """What the readers share."""

    problems: Problems
    min_confidence: float
    classes: set[str] = field(default_factory=set)  # declared in the files, whether used or not
    unmatched: int = 0  # entries whose image was not given
    drafts: Drafts = field(default_factory=Drafts)  # masks that camoseg exported
