"""Hand pseudo-labels or predictions to the user's own editor."""

from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import get_args

from camoseg.annotation.exporting import saved_labels
from camoseg.annotation.store import read_classes
from camoseg.dataset.pages import named_images
from camoseg.errors import CamosegError, require_choice
from camoseg.imaging.copies import need_converting
from camoseg.imaging.images import inspect_image
from camoseg.labels.drafts import draft_class
from camoseg.labels.formats.annotated import CLASSES_FILE
from camoseg.labels.formats.editor_steps import editor_steps
from camoseg.labels.formats.writing import ExportFormat, Labelled, shapes_of, write_labels
from camoseg.labels.index import Indexed, read_index, rows_for
from camoseg.labels.mask_objects import read_mask_objects
from camoseg.labels.masks import IGNORE, read_mask_file
from camoseg.labels.special_classes import EDITED_CLASS, IGNORE_CLASS
from camoseg.progress import counted, say, track
from camoseg.storage.outputs import EXPORT_MARK, replacing_folder
from camoseg.storage.paths import PathLike, Paths, as_paths
from camoseg.storage.problems import BadFile
from camoseg.threads import prefetch


@dataclass(frozen=True)
class ExportedLabels:
    file: Path  # what to open in the editor
    images: int
    steps: str  # how to correct the masks in the editor, with the labels that it needs

    def __str__(self) -> str:
        return f"The masks of {counted(self.images, 'image')} are in {self.file}\n{self.steps}"


def export_labels(
    folder: PathLike,
    *,
    out: PathLike,
    format: ExportFormat,
    most_doubted: int | None = None,
    images: Paths | None = None,
) -> ExportedLabels:
    """Export the masks that a model drew in a folder that `train`, `label` or `predict` wrote.

    With `most_doubted`, only that many are, and with `images`, such as the list that `suggest`
    gives, only theirs. The images are then copied to `out/images`, as they always are for YOLO
    and Label Studio. From a folder that `annotate` wrote, every label is exported.
    """
    folder, out = Path(folder).expanduser(), Path(out).expanduser()
    require_choice("format", format, get_args(ExportFormat))
    if most_doubted is not None and most_doubted < 1:
        raise CamosegError(f"--most-doubted is {most_doubted}. Give at least 1.")
    if (folder / CLASSES_FILE).exists():
        if most_doubted:
            raise CamosegError(f"The labels in {folder} have no doubts. Leave out --most-doubted.")
        if images is not None:
            raise CamosegError(f"The labels in {folder} are exported whole. Leave out --images.")
        return _export_annotated(folder, out, format)
    rows = [row for row in read_index(folder) if not row.is_true]
    wanted = rows if images is None else _rows_of(as_paths(images), rows, folder)
    if not (rows := [row for row in wanted if row.mask_file(folder).exists()]):
        raise CamosegError(f"{folder} has no PNG mask that a model drew on a still image.")
    if lacking := len(wanted) - len(rows):
        say(f"Left out {counted(lacking, 'image')} with no mask file in {folder}.")
    rows = rows[:most_doubted]
    drafted = draft_class(f"{format} {folder.resolve()} {rows}")

    classes = {drafted}

    def read(row: Indexed) -> Labelled:
        found = read_mask_file(row.mask_file(folder))
        mark, doubt = (drafted, row.doubt_as_label) if found.ours else (EDITED_CLASS, None)
        objects = shapes_of(read_mask_objects(row.mask_file(folder)), found.mask == IGNORE, mark)
        classes.update(shape.label for shape in objects)
        source = Path(row.path)
        labelled = Labelled(row.name, row.image, found.mask.shape[:2], objects, doubt, source)
        with suppress(BadFile):  # the masks can be exported where the photos are not at hand
            return replace(labelled, photo=inspect_image(source))
        return labelled

    is_choice = bool(most_doubted) or images is not None
    with_images = is_choice or need_converting(Path(row.path) for row in rows)
    with replacing_folder(out) as partial:
        drafts = track(prefetch(read, rows), "Exporting", len(rows))
        file = out / write_labels(partial, format, drafts, [drafted], with_images=with_images).name
        (partial / EXPORT_MARK).touch()
    steps = editor_steps(format, file, sorted(classes), rows[0].image)
    return ExportedLabels(file, len(rows), steps)


def _rows_of(images: list[Path], rows: list[Indexed], folder: Path) -> list[Indexed]:
    """Those of the `rows` that are of these images, still most doubted first."""
    names = named_images(images)
    matched = rows_for(names, rows)
    remedy = "`camoseg predict` draws a mask on any image, and its --out can be exported."
    if not matched:
        raise CamosegError(f"{folder} has no model's mask for any of those images. {remedy}")
    if others := [path for path in names if path not in matched]:
        say(
            f"Left out {counted(len(others), 'image')}, such as {others[0]}, for which {folder} "
            f"has no model's mask. {remedy}"
        )
    wanted = {row.name for row in matched.values()}
    return [row for row in rows if row.name in wanted]


def _export_annotated(folder: Path, out: Path, kind: ExportFormat) -> ExportedLabels:
    """Objects keep their classes. The export's record says which labels a model drew."""
    records, images = saved_labels(folder)
    classes = read_classes(folder)
    with_images = need_converting(record.image.path for record in records)
    with replacing_folder(out) as partial:
        images = track(images, "Exporting", len(records))
        file = out / write_labels(partial, kind, images, classes, with_images=with_images).name
        (partial / EXPORT_MARK).touch()
    steps = editor_steps(kind, file, [*classes, IGNORE_CLASS], records[0].name)
    return ExportedLabels(file, len(records), steps)
