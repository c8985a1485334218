"""Masks from labels, with no student."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Unpack

from camoseg.data.dataset import LabelOptions, load_dataset
from camoseg.data.listing import PathLike, Paths
from camoseg.data.masks import OBJECT, refresh_mask
from camoseg.data.outputs import claim, table
from camoseg.errors import CamosegError
from camoseg.progress import counted, duration, say
from camoseg.settings import changed


def label(
    images: Paths,
    labels: Paths | None = None,
    *,
    out: PathLike,
    config: PathLike | None = None,
    settings: Mapping[str, Any] | None = None,
    device: str = "auto",
    **options: Unpack[LabelOptions],
) -> list[Path]:
    """Write `out/masks/STEM.png` for each labelled image, and return those paths.

    The teacher draws the objects that have only a box or a click. `out/labels.csv` gives the doubt
    in each mask. A mask that was edited since an earlier call is kept.
    """
    dataset = load_dataset(images, labels, splits="ignore", **options)
    dataset.problems.stop_on_error()
    samples = [sample for sample in dataset.samples if sample.kind != "unlabelled"]
    if not samples:
        raise CamosegError("No image has a label. Give --labels with boxes, clicks or polygons.")
    if skipped := len(dataset.samples) - len(samples):
        say(f"No mask for {counted(skipped, 'unlabelled image')}.")

    from camoseg.labelling.weak import complete_all, needs_teacher, teacher_views
    from camoseg.runtime.cache import Cache, gigabytes
    from camoseg.runtime.hardware import Hardware
    from camoseg.teacher.teacher import Teacher, TeachingSettings

    chosen = changed(TeachingSettings(), settings, config)
    hardware, out = Hardware.detect(device, chosen.precision), Path(out).expanduser()
    paths = {sample: out / "masks" / f"{sample.name}.png" for sample in samples}
    inputs = dataset.fingerprints() | chosen.teacher.fingerprints()
    with claim(out, "label", chosen.model_dump(), inputs), Cache() as cache:
        teacher = Teacher(chosen.teacher, hardware, cache) if needs_teacher(samples) else None
        if teacher:
            cost = teacher.encodings.price(teacher_views(samples, teacher))
            cache.make_room(round(cost.cache_bytes))
            size = gigabytes(cost.cache_bytes)
            say(f"Expect about {duration(cost.seconds)} on {hardware}, and {size} in {cache.root}.")
        with table(out / "labels.csv", ("image", "source", "doubt")) as add:
            for sample, completed in complete_all(samples, teacher):
                refresh_mask(paths[sample], completed.mask == OBJECT, marked=not sample.is_true)
                add(sample.file_name, sample.kind, round(completed.doubt, 4))
    return list(paths.values())
