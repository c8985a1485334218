"""A sitting of labelling: the images, their stored labels, and the models that help."""

from collections import Counter
from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self

from camoseg.annotation import pictures
from camoseg.annotation.areas import Area
from camoseg.annotation.background import Memo, RightOfWay, Worker
from camoseg.annotation.label import Label
from camoseg.annotation.lookahead import Lookahead
from camoseg.annotation.pairing import pair_records
from camoseg.annotation.photos import Photos
from camoseg.annotation.quality import Quality
from camoseg.annotation.sheet import Sheet
from camoseg.annotation.store import Saved, Store, read_classes, read_records
from camoseg.annotation.training import Trainer, training_request
from camoseg.errors import CamosegError
from camoseg.imaging.geometry import BoxXYXY
from camoseg.labels.formats.annotated import CLASSES_FILE
from camoseg.labels.special_classes import NO_CLASS
from camoseg.progress import counted
from camoseg.runs.commands import set_options
from camoseg.storage.folder_lock import lock_folder
from camoseg.storage.outputs import flatten
from camoseg.storage.paths import PathLike, Paths, as_paths
from camoseg.storage.problems import Problems

if TYPE_CHECKING:
    from camoseg.annotation.assistant import Assistant

Status = Literal[Saved, "given", "unfinished", "skipped", "unreadable", "open"]


class Annotator:
    """Label images with SAM's help, into a folder that `train` takes as labels.

    `labels` are existing labels, which are only read. `run` is a folder that `train`, `label` or
    `predict` wrote: its masks are proposed, most doubted first. `settings` are those of `train`.
    With `background`, a thread prepares the next images; otherwise `next` does that work.

    The folder `out` is locked until `close`, or the end of a `with` block.
    """

    def __init__(
        self,
        images: Paths,
        labels: Paths | None = None,
        *,
        out: PathLike,
        run: PathLike | None = None,
        classes: str | Iterable[str] | None = None,
        settings: Mapping[str, Any] | None = None,
        device: str = "auto",
        background: bool = False,
    ) -> None:
        inputs, (folder,) = as_paths(images), as_paths(out)
        given = [path for path in as_paths(labels) if path.resolve() != folder.resolve()]
        reviewed = as_paths(run)[0] if run else None
        self._changes, self._device = flatten(settings or {}), device
        listed = [classes] if isinstance(classes, str) else classes or []
        class_names = [name.strip() for text in listed for name in text.split(",")]
        if merged := next((name for name in class_names if "=" in name), None):
            raise CamosegError(f"Only `train` merges classes, so give {merged} to its --classes.")
        request = training_request(inputs, given, folder, reviewed)
        stored = read_classes(folder) if (folder / CLASSES_FILE).exists() else []
        choice = request.with_classes([*stored, *class_names]).class_choice
        self.photos = Photos(inputs, given, reviewed, choice)
        self.names = self.photos.names
        if reviewed and not (self.photos.reviewed or (reviewed / "model").is_dir()):
            raise CamosegError(f"{reviewed} has no mask for any of these images. Leave out --run.")
        if self._changes or device != "auto":
            from camoseg.annotation.assistant import resolve_settings
            from camoseg.runtime.hardware import Hardware

            Hardware.detect(device, resolve_settings(self._changes).precision)  # refuse at once

        with ExitStack() as stack:
            stack.enter_context(lock_folder(folder, "annotate", {}, None))
            self.store = Store(folder)
            self._read_store()
            self.store.add_classes(class_names)
            self.store.add_classes(self.photos.declared_classes())
            self._resources = stack.pop_all()

        self.proposed: dict[int, Area] = {}  # for each image that is open, to score at its save
        self.overview = Memo[int, bytes](
            lambda number: pictures.overview(self.photos.image(number)), 8
        )
        self.trainer = Trainer(self.store, request, self._options(), self.names)
        self._run_at_start = self.trainer.newest_run()
        warm = self.overview if background else id
        self._lookahead = Lookahead(self.photos, self.store, warm, self.offers_run_mask)
        self._right_of_way = RightOfWay()
        self._assistant = Memo[None, "Assistant"](self._load_assistant, 1)
        self.is_ready = False  # whether the networks are loaded
        self._worker = Worker(self._step) if background else None
        if self._worker:
            self._worker.start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Stop any training and background work, and unlock the folder."""
        self.trainer.stop()
        if self._worker:
            self._worker.stop()
        self._resources.close()

    @property
    def classes(self) -> list[str]:
        return self.store.classes or [NO_CLASS]

    @property
    def model(self) -> Path | None:
        """The trained run that makes the proposals, if there is one."""
        run = self.photos.run
        has_model = run and (run / "model").is_dir()
        return self._newer_run() or (run if has_model else self._run_at_start)

    @property
    def failure(self) -> Exception | None:
        """What last stopped the background work, such as a download that failed."""
        return self._worker.failure if self._worker else None

    def open(self, image: int | PathLike) -> Sheet:
        """An image by its name or path, with its unfinished, saved or given label."""
        sheet = Sheet(self, self.photos.number(image))
        self.look_at(sheet.number)
        return sheet

    def next(self, after: Sheet | int | None = None) -> Sheet | None:
        """Open the image most worth labelling, other than `after`. None if no image is left."""
        while not self._worker and self._lookahead.step(self.assistant(), self.model):
            pass
        number = self._lookahead.next(after.number if isinstance(after, Sheet) else after)
        return None if number is None else self.open(number)

    def status(self, number: int) -> Status:
        if record := self.store.records.get(number):
            if record.has_draft:
                return "unfinished"
            if record.saved:
                return record.saved
        if number in self.photos.complete:
            return "given"
        if number in self.photos.unreadable:
            return "unreadable"
        return "skipped" if record and record.is_skipped else "open"

    def counts(self) -> Counter[str]:
        """How many images have each kind of label, and how many have an unfinished edit."""
        records = self.store.records.copy()
        counts = Counter[str](record.saved for record in records.values() if record.saved)
        counts["given"] = sum(not self.store.revision(n) for n in self.photos.complete)
        counts["unfinished"] = sum(record.has_draft for record in records.values())
        return counts

    def quality(self) -> Quality:
        return Quality.of([record for _, record in self.store.history()])

    def assistant(self) -> "Assistant":
        """The networks, which the first call loads."""
        return self._assistant(None)

    def offers_run_mask(self, number: int) -> bool:
        """Whether an image's proposal is its mask in `run`. A newer model redraws mere guesses."""
        if number not in self.photos.reviewed:
            return False
        return not (self.photos.is_guessed(number) and self._newer_run())

    def proposal(self, number: int) -> Label | None:
        """What the model sees in an image, once it has learned the latest labels."""
        self._lookahead.learn_fresh(self.assistant())
        if proposal := self.assistant().propose(self.photos.image(number), self.model):
            self.proposed[number] = proposal.area()
        return proposal

    def look_at(self, number: int, visible_xyxy: BoxXYXY | None = None) -> None:
        """Have the background prepare an image, or the part of it that is on screen."""
        self._lookahead.show(number, visible_xyxy)
        self.wake()

    def note_saved(self, number: int) -> None:
        self.proposed.pop(number, None)
        self._lookahead.note_saved(number)
        self.wake()

    def wake(self) -> None:
        if self._worker:
            self._worker.wake()

    def _newer_run(self) -> Path | None:
        """A run that has finished in this sitting. Its model outranks that of `run`."""
        newest = self.trainer.newest_run()
        return None if newest == self._run_at_start else newest

    def _read_store(self) -> None:
        problems = Problems()
        records = list(read_records(self.store.folder, problems))
        problems.stop_on_error()
        if lost := [r for r in pair_records(records, self.photos, self.store) if r.saved]:
            problems.warn(
                self.store.folder,
                f"has labels for {counted(len(lost), 'image')} not given, such as {lost[0].name}. "
                "They are kept; add the images to see them.",
            )
        problems.stop_on_error()

    def _load_assistant(self, _: None) -> "Assistant":
        from camoseg.annotation.assistant import Assistant  # torch takes seconds to import
        from camoseg.runtime.cache import Cache

        cache = self._resources.enter_context(Cache())
        assistant = Assistant(self._changes, self._device, cache, self._right_of_way)
        self.is_ready = True
        self.wake()
        return assistant

    def _step(self) -> bool:
        assistant = self.assistant()
        with self._right_of_way.yielded():
            return self._lookahead.step(assistant, self.model)

    def _options(self) -> list[str]:
        """The settings and the device, as `train` takes them on the command line."""
        options = [] if self._device == "auto" else ["--device", self._device]
        return options + set_options(self._changes)
