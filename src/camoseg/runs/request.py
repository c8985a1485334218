"""What `train` was asked to do, kept in the run so that later commands can be written out."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from itertools import pairwise
from pathlib import Path
from typing import cast

from camoseg.dataset.classes import ClassChoice, Classes
from camoseg.dataset.loading import Dataset, LabelOptions
from camoseg.labels.index import first_place, relative_path
from camoseg.runs.commands import PathSetting, Word, repeated
from camoseg.storage.folder_lock import read_record, update_record
from camoseg.storage.outputs import replacing
from camoseg.storage.paths import as_paths

_MOST_NAMED = 8  # more files than this, as a shell's *.jpg gives, go in a list


@dataclass(frozen=True)
class Request:
    images: Sequence[Path]
    labels: Sequence[Path]
    empty: Sequence[Path] = ()
    options: Sequence[Word] = ()  # all the others, as the command takes them
    has_spare: bool = True  # some image has no true label yet
    can_repeat: bool = True  # not with a loss of the user's own, or labels that were held back

    @classmethod
    def of(
        cls,
        images: Sequence[Path],
        labels: Sequence[Path],
        reading: LabelOptions,
        method: Sequence[Word],
        dataset: Dataset,
    ) -> "Request":
        """`reading` comes from `in_lists`, and `method` holds the recipe's options."""
        options = [
            *repeated("--val-images", as_paths(reading.get("val_images"))),
            *repeated("--val-labels", as_paths(reading.get("val_labels"))),
            *repeated("--classes", _class_words(reading.get("classes"))),
            *["--unlabelled-is-empty"] * reading.get("unlabelled_is_empty", False),
            *["--skip-empty"] * reading.get("skip_empty", False),
        ]
        if "min_confidence" in reading:
            options += ["--min-confidence", str(reading["min_confidence"])]
        return cls(
            images,
            labels or _holding_labels(images, reading, dataset),
            as_paths(reading.get("empty")),
            [*options, *map(_with_its_path, method)],
            has_spare=not all(sample.is_true for sample in dataset.train),
        )

    @property
    def class_choice(self) -> ClassChoice:
        options = pairwise(self.options)
        return ClassChoice.parse([str(value) for option, value in options if option == "--classes"])

    def with_classes(self, names: Iterable[str]) -> "Request":
        """The same request, with any `--classes` widened to keep these too."""
        keep = self.class_choice.keep
        added = [name for name in dict.fromkeys(names) if keep and name not in keep]
        return replace(self, options=[*self.options, *repeated("--classes", added)])

    def training_options(self) -> list[Word]:
        return [*repeated("--empty", self.empty), *self.options]

    def save(self, run: Path) -> None:
        """Paths are relative to the run, so that the two can move together."""
        home = run.resolve()
        short = replace(
            self,
            images=_shortened(self.images, home / "images.txt"),
            empty=_shortened(self.empty, home / "empty.txt"),
        )

        def stored(word: Word) -> object:
            if isinstance(word, PathSetting):
                return {"key": word.key, "path": _seen_from(home, word.path)}
            return {"path": _seen_from(home, word)} if isinstance(word, Path) else word

        values = {field.name: getattr(short, field.name) for field in fields(self)}
        request = {k: v if isinstance(v, bool) else [*map(stored, v)] for k, v in values.items()}
        if request != read_record(run).get("request"):
            update_record(run, request=request)

    @classmethod
    def load(cls, run: Path) -> "Request | None":
        """None for a run of release 0.1.0."""
        if not (request := read_record(run).get("request")):
            return None

        homes = run.resolve(), first_place(run)  # the run may have moved without its inputs

        def loaded(word: str | dict[str, str]) -> Word:
            if isinstance(word, str):
                return word
            moved, stayed = (Path(os.path.normpath(home / word["path"])) for home in homes)
            path = stayed if stayed.exists() and not moved.exists() else moved
            return PathSetting(word["key"], path) if "key" in word else path

        lists = {k: [*map(loaded, v)] for k, v in request.items() if isinstance(v, list)}
        return cls(**request | lists)


def in_lists(options: LabelOptions) -> LabelOptions:
    """The options with any iterator read into a list, since they are needed twice."""
    return cast(
        LabelOptions, {k: list(v) if isinstance(v, Iterator) else v for k, v in options.items()}
    )


def _with_its_path(word: Word) -> Word:
    """A setting that names a folder of weights must still find it from another working folder."""
    key, _, value = word.partition("=") if isinstance(word, str) else ("", "", "")
    is_path = len(Path(value).parts) > 1 and os.path.exists(value)
    return PathSetting(key, as_paths(value)[0]) if is_path else word


def _class_words(classes: Classes) -> list[str]:
    if isinstance(classes, Mapping):
        groups = {name: [its] if isinstance(its, str) else its for name, its in classes.items()}
        return [f"{name}={'+'.join(map(str, its))}" for name, its in groups.items()]
    return [classes] if isinstance(classes, str) else [str(name) for name in classes or ()]


def _holding_labels(images: Sequence[Path], reading: LabelOptions, dataset: Dataset) -> list[Path]:
    """Labels that lay among the images must be named, once a command has any other --labels."""
    others = [] if reading.get("val_labels") else as_paths(reading.get("val_images"))
    labelled = [s.image.path for s in dataset.samples if s.kind not in ("unlabelled", "empty")]
    return [
        path
        for path in (*images, *others)
        if path.suffix.lower() == ".zip"
        or (path.is_dir() and any(image.is_relative_to(path) for image in labelled))
    ]


def _shortened(paths: Sequence[Path], listed: Path) -> Sequence[Path]:
    are_images = all(p.is_file() and p.suffix.lower() not in (".txt", ".zip") for p in paths)
    if len(paths) <= _MOST_NAMED or not are_images:
        return paths
    with replacing(listed) as partial:
        lines = (f"{_seen_from(listed.parent, path)}\n" for path in paths)
        partial.write_text("".join(lines), "utf-8", "replace")
    return [listed]


def _seen_from(home: Path, path: Path) -> str:
    return relative_path(str(path), home) or str(path)
