"""Hand pseudo-labels or predictions to the user's own editor."""

import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import get_args

from camoseg.errors import CamosegError, require_choice
from camoseg.labels.drafts import EDITED_CLASS, draft_class
from camoseg.labels.formats.writing import ExportFormat, Labelled, objects_of, write_labels
from camoseg.labels.index import Indexed, read_index
from camoseg.labels.masks import IGNORE, OBJECT, read_mask_file
from camoseg.labels.special_classes import IGNORE_CLASS
from camoseg.progress import counted, say, track
from camoseg.storage.outputs import EXPORT_MARK, replacing_folder
from camoseg.storage.paths import PathLike
from camoseg.threads import prefetch


@dataclass(frozen=True)
class ExportedLabels:
    file: Path  # what to open in the editor
    images: int

    def __str__(self) -> str:
        return f"The masks of {counted(self.images, 'image')} are in {self.file}"


def export_labels(
    folder: PathLike, *, out: PathLike, format: ExportFormat, most_doubted: int | None = None
) -> ExportedLabels:
    """Export the masks that a model drew in a folder that `train`, `label` or `predict` wrote.

    With `most_doubted`, only that many are, and their images are copied to `out/images`.
    """
    folder, out = Path(folder).expanduser(), Path(out).expanduser()
    require_choice("format", format, get_args(ExportFormat))
    if most_doubted is not None and most_doubted < 1:
        raise CamosegError(f"--most-doubted is {most_doubted}. Give at least 1.")
    rows = [row for row in read_index(folder) if not row.is_true][:most_doubted]
    drafted = draft_class(f"{format} {folder.resolve()} {rows}")
    if not rows or not any(row.mask_file(folder).exists() for row in rows):
        raise CamosegError(f"{folder} has no PNG mask that a model drew on a still image.")

    def read(row: Indexed) -> Labelled:
        found = read_mask_file(row.mask_file(folder))
        label, doubt = (drafted, row.doubt_as_label) if found.ours else (EDITED_CLASS, None)
        objects = objects_of(found.mask == OBJECT, label)
        objects += objects_of(found.mask == IGNORE, IGNORE_CLASS)
        return Labelled(row.name, row.image, found.mask.shape[:2], objects, doubt)

    with replacing_folder(out) as partial:
        images = track(prefetch(read, rows), "Exporting", len(rows))
        file = write_labels(partial, format, images, [drafted])
        (partial / EXPORT_MARK).touch()
        for row in rows if most_doubted else []:
            (copy := partial / "images" / row.image).parent.mkdir(parents=True, exist_ok=True)
            try:
                shutil.copyfile(row.path, copy)
            except FileNotFoundError:
                say(f"{row.path} has moved, so it is not copied.")
    return ExportedLabels(out / file.name, len(rows))
