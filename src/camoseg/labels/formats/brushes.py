"""Label Studio's "Brush labels to PNG", whose files are named by task and not by image."""

from collections import defaultdict
from pathlib import Path

from camoseg.labels.formats import label_studio
from camoseg.labels.formats.documents import read_json
from camoseg.labels.formats.entry import Entry, Reading
from camoseg.labels.mask_names import BRUSH_FILE
from camoseg.progress import counted
from camoseg.storage.problems import Problems


def name_images(entries: list[Entry], reading: Reading) -> list[Entry]:
    """Give each brush file its task's image, from the project's JSON export.

    Only a task's last annotation is kept, and none if the JSON's own regions are among `entries`.
    """
    named: list[Entry] = []
    by_task: dict[str, dict[int, list[Entry]]] = defaultdict(lambda: defaultdict(list))
    for entry in entries:
        if brush := BRUSH_FILE.fullmatch(entry.file.name):
            by_task[brush["task"]][int(brush["annotation"])].append(entry)
        else:
            named.append(entry)
    latest = {task: annotations[max(annotations)] for task, annotations in by_task.items()}
    folders = {
        its[0].file.parent for task, its in latest.items() if task not in reading.task_images
    }
    images = _tasks_in(folders | {folder.parent for folder in folders}) | reading.task_images
    drawn = {entry.image for entry in named if entry.shapes}
    for task, brushes in latest.items():
        if task in images and images[task] not in drawn:
            named += [Entry(entry.file, images[task], is_mask_file=True) for entry in brushes]
    if unknown := [brushes[0].file for task, brushes in latest.items() if task not in images]:
        reading.problems.error(
            unknown[0].parent,
            f"has brush masks of {counted(len(unknown), 'Label Studio task')}, such as "
            f"{unknown[0].name}, whose names do not say which images they belong to. Export the "
            "project as JSON, which holds the same masks, and give that file as --labels.",
        )
    return named


def _tasks_in(folders: set[Path]) -> dict[str, str]:
    """Each task's image, from any Label Studio export in the folders. Its labels are not used."""
    scratch = Reading(Problems(), 0)
    for file in sorted(file for folder in folders for file in folder.glob("*.json")):
        with scratch.problems.reading(file):
            if label_studio.recognises(document := read_json(file)):
                label_studio.read(file, document, scratch)
    return scratch.task_images
