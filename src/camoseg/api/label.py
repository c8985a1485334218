"""Masks from labels, with no student."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, Unpack, get_args

from camoseg import distributed
from camoseg.dataset.fingerprints import object_fingerprints
from camoseg.dataset.loading import LabelOptions, load_dataset
from camoseg.errors import CamosegError, require_choice
from camoseg.imaging.copies import need_converting
from camoseg.labels.drawing import Regions
from camoseg.labels.formats.editor_steps import editor_steps
from camoseg.labels.formats.writing import ExportFormat, Labelled, shapes_of, write_labels
from camoseg.labels.index import Indexed, write_index
from camoseg.labels.masks import IGNORE
from camoseg.labels.object_files import refresh_label
from camoseg.labels.sample import Sample
from camoseg.labels.special_classes import MOST_CLASSES
from camoseg.progress import counted, say
from camoseg.settings import changed
from camoseg.storage.folder_lock import lock_folder
from camoseg.storage.outputs import table
from camoseg.storage.paths import PathLike, Paths


def label(
    images: Paths,
    labels: Paths | None = None,
    *,
    out: PathLike,
    format: Literal["png", ExportFormat] = "png",
    config: PathLike | None = None,
    settings: Mapping[str, Any] | None = None,
    device: str = "auto",
    **options: Unpack[LabelOptions],
) -> list[Path]:
    """Write `out/masks/STEM.png` for each labelled image, and return those paths.

    The teacher draws the objects that have only a box or a click. `out/labels.csv` gives the doubt
    in each mask. A mask that was edited since an earlier call is kept. `out/instances` and
    `out/classes` give each object's number and class.

    Any other `format` is written in place of the PNG masks, with one object for each box or click,
    and the path of that file is returned.
    """
    require_choice("format", format, ("png", *get_args(ExportFormat)))
    dataset = load_dataset(images, labels, splits="ignore", **options)
    dataset.stop_on_error()
    samples = [sample for sample in dataset.samples if sample.kind != "unlabelled"]
    if not samples:
        raise CamosegError("No image has a label. Give --labels with boxes, clicks or polygons.")
    if skipped := len(dataset.samples) - len(samples):
        say(f"No mask for {counted(skipped, 'unlabelled image')}.")

    from camoseg.labelling.weak import Completed, complete_all, needs_teacher, teacher_views
    from camoseg.runtime.cache import Cache
    from camoseg.runtime.hardware import Hardware
    from camoseg.teacher.teacher import Teacher, TeachingSettings

    chosen = changed(TeachingSettings(), settings, config)
    hardware, out = Hardware.detect(device, chosen.precision), Path(out).expanduser()
    paths = {sample: out / "masks" / f"{sample.name}.png" for sample in samples}
    class_names = dataset.class_names
    if format == "png" and len(class_names) > MOST_CLASSES:
        say(f"PNG files hold at most {MOST_CLASSES} classes, so none is kept. Use --format coco.")
        class_names = ()

    def keep(sample: Sample, completed: Completed) -> tuple[Indexed, Labelled, int]:
        objects = []
        if format == "png":
            label = completed.mask, completed.objects, class_names
            refresh_label(
                out, sample.name, *label, marked=not sample.is_true, doubt=completed.doubt
            )
        else:
            objects = shapes_of(completed.objects, completed.mask == IGNORE)
        row = Indexed.of(sample, completed.doubt)
        doubt = None if row.is_true else row.doubt_as_label
        image = sample.image
        shapes = Labelled(sample.name, sample.file_name, image.size_hw, objects, doubt, image.path)
        return row, shapes, completed.failures

    record = chosen.model_dump() | {"format": format}
    inputs = dataset.fingerprints() | chosen.teacher.fingerprints()
    inputs |= object_fingerprints(dataset, out)
    if format != "png":  # release 0.1.0 recorded these keys, so its folders need them to go on
        inputs |= {f"a class in {s.file_name}": _classes(s) for s in samples}
    with lock_folder(out, "label", record, inputs), Cache() as cache:
        teacher = Teacher(chosen.teacher, hardware, cache) if needs_teacher(samples) else None
        if teacher:
            teacher.encodings.reserve(teacher_views(samples, teacher))
        rows, labelled, failures = zip(*complete_all(samples, teacher, keep), strict=True)
        if failed := [row.image for row, count in zip(rows, failures, strict=True) if count]:
            say(
                f"The teacher could not draw {counted(sum(failures), 'object')}, in images such as "
                f"{failed[0]}. Training ignores the area of each; draw them by hand to use them."
            )
        _tabulate(out, rows)
        if format != "png":
            return [_export(out, format, labelled)]
    return list(paths.values())


@distributed.on_leader
def _export(out: Path, kind: ExportFormat, labelled: Sequence[Labelled]) -> Path:
    with_images = need_converting(image.source for image in labelled if image.source)
    file = write_labels(out, kind, labelled, with_images=with_images)
    classes = {shape.label for image in labelled for shape in image.objects}
    say(editor_steps(kind, file, sorted(classes), labelled[0].file_name))
    return file


def _classes(sample: Sample) -> str:
    drawn = sample.drawing.regions if isinstance(sample.drawing, Regions) else ()
    return " ".join(shape.label for shape in (*drawn, *sample.boxes, *sample.clicks))


@distributed.on_leader
def _tabulate(out: Path, rows: Sequence[Indexed]) -> None:
    write_index(out, rows)
    with table(out / "labels.csv", ("image", "source", "doubt")) as add:
        for row in rows:
            add(row.image, row.source, round(row.doubt, 4))
