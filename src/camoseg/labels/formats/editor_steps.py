"""The steps that take an export into CVAT or Label Studio, and bring the corrections back."""

import json
from collections.abc import Sequence
from pathlib import Path
from xml.sax.saxutils import quoteattr

from camoseg.labels.formats.writing import LABEL_STUDIO_TAGS, ExportFormat

_CVAT_FORMATS = {"cvat": "CVAT 1.1", "coco": "COCO 1.0"}


def editor_steps(kind: ExportFormat, file: Path, classes: Sequence[str], example: str) -> str:
    """`file` is what `write_labels` returned, and `example` is the file name of one image."""
    out = file.parent.absolute()
    if kind == "label-studio":
        editor, steps = "Label Studio", _for_label_studio(out, file.name, classes)
    elif kind == "yolo":
        editor, steps = "CVAT", _for_cvat_project(out, classes)
    else:
        editor, steps = "CVAT", _for_cvat_task(kind, out, file.name, classes, example)
    steps.append(f"Train with your own --labels first, then {out}, then the editor's file.")
    lines = [f"To correct them in {editor}:"]
    lines += [f"{number}. {step}" for number, step in enumerate(steps, 1)]
    if editor == "CVAT":
        lines.append("For Label Studio, use --format label-studio.")
    return "\n".join(lines)


def _for_cvat_task(
    kind: ExportFormat, out: Path, file: str, classes: Sequence[str], example: str
) -> list[str]:
    labels = [{"name": name, "type": "any", "attributes": []} for name in classes]
    photos = out / "images" if (out / "images").is_dir() else "your folder of images"
    return [
        "Create a task. CVAT refuses a label that the task lacks, so paste this under Labels > Raw:"
        f"\n   {json.dumps(labels, ensure_ascii=False)}",
        f"Upload a zip of the contents of {photos}. The images must keep their sub-folders and "
        f"names, such as {example}.",
        f"Choose Actions > Upload annotations, the format {_CVAT_FORMATS[kind]}, and {out / file}.",
        "Correct the masks. Then choose Actions > Export task dataset, and CVAT for images 1.1.",
    ]


def _for_cvat_project(out: Path, classes: Sequence[str]) -> list[str]:
    return [
        f"Create a project with no labels. The import adds these: {', '.join(classes)}.",
        "Choose Actions > Import dataset, the format Ultralytics YOLO Segmentation 1.0, and a zip "
        f"of the contents of {out}.",
        "Correct the polygons. Then choose Actions > Export dataset, and CVAT for images 1.1.",
    ]


def _for_label_studio(out: Path, file: str, classes: Sequence[str]) -> list[str]:
    brush, image = LABEL_STUDIO_TAGS["from_name"], LABEL_STUDIO_TAGS["to_name"]
    labels = "".join(f"<Label value={quoteattr(name)}/>" for name in classes)
    return [
        "Start Label Studio with these environment variables:"
        "\n   LABEL_STUDIO_LOCAL_FILES_SERVING_ENABLED=true"
        f"\n   LABEL_STUDIO_LOCAL_FILES_DOCUMENT_ROOT={out}",
        "Create a project, and paste this under Settings > Labeling Interface > Code:"
        f'\n   <View><Image name="{image}" value="$image" zoom="true"/>'
        f'<BrushLabels name="{brush}" toName="{image}">{labels}</BrushLabels></View>',
        f"Under Settings > Cloud Storage, add {out / 'images'} as a source of type Local files. "
        "Do not sync it.",
        f"Choose Import, and {out / file}.",
        "Correct the masks, and choose Update on each image. Then choose Export, and JSON.",
    ]
