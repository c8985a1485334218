"""SAM and SAM 2 behind one class, which owns all coordinates."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import groupby, islice

import numpy as np
import torch
from numpy.typing import NDArray
from pydantic import Field
from torch import Tensor
from torch.utils.data import default_collate

from camoseg.imaging.geometry import BoxXYXY, Points
from camoseg.imaging.images import ImageFile
from camoseg.imaging.tiles import Crop
from camoseg.imaging.views import View, resize_map
from camoseg.networks.layers import resize
from camoseg.runtime import hub
from camoseg.runtime.cache import Cache
from camoseg.runtime.encodings import Encodings
from camoseg.runtime.frozen import Features, Frozen
from camoseg.runtime.hardware import Hardware, PrecisionChoice
from camoseg.settings import Settings
from camoseg.teacher.adapters import adapter_digest, apply_adapter
from camoseg.teacher.models import load_sam


class TeacherSettings(Settings):
    model: str = "facebook/sam2.1-hiera-small"  # a hub name or a folder
    # None means 512 for SAM 2, and the model's own size for SAM.
    size: int | None = Field(default=None, ge=64, le=2048, multiple_of=32)
    adapter: str | None = None  # an fcl-cod run, or the file in it
    zoom: bool = True  # show the teacher a crop round a small box
    clip: bool = True  # cut a mask back to its box
    swap_unsure: bool = True  # SAM 2 answers with another head where its own mask is unstable

    def fingerprints(self) -> dict[str, str]:
        adapter = {"the teacher's adapter": adapter_digest(self.adapter)} if self.adapter else {}
        return hub.fingerprints(self.model) | adapter


class TeachingSettings(Settings):
    """All that a job needs if it only runs the teacher."""

    precision: PrecisionChoice = "auto"
    teacher: TeacherSettings = TeacherSettings()


@dataclass(frozen=True, eq=False)
class Prompt:
    """One object, in the upright image's pixels: a box, points on it, or both."""

    box_xyxy: BoxXYXY | None = None
    points_xy: Points | None = None
    label: str = ""  # its class, which SAM is not told
    outside_xy: Points | None = None  # points that are not on the object
    logits: NDArray[np.float32] | None = None  # an earlier mask to correct, spanning the view


@dataclass(frozen=True)
class Answer:
    logits: NDArray[np.float32]  # (candidates, h, w), spanning the view's crop
    scores: NDArray[np.float32]  # each candidate's IoU, as SAM predicts it


class Teacher:
    click_length: float | None = None  # of a typical clicked object in pixels, if they are tiny

    def __init__(self, settings: TeacherSettings, hardware: Hardware, cache: Cache) -> None:
        folder = hub.fetch(settings.model)
        self._model, self._encoder = load_sam(folder, settings.size)
        self.settings, self._hardware = settings, hardware
        self._model.mask_decoder.dynamic_multimask_via_stability = settings.swap_unsure
        digest = hub.weights_digest(folder)
        identity = f"sam {digest} {self._encoder.size}"
        if settings.adapter:
            apply_adapter(settings.adapter, self._encoder, digest)
            identity += f" {adapter_digest(settings.adapter)}"
        self.encodings = Encodings(Frozen(self._encoder, hardware), identity, cache)
        self._model.to(hardware.device)

    def view(self, image: ImageFile, crop_xyxy: Crop | None = None) -> View:
        return self._encoder.view(image, crop_xyxy)

    def segment(
        self, view: View, features: Features, prompt: Prompt, *, candidates: bool = False
    ) -> Answer:
        """One mask, or with `candidates` SAM's three readings of the prompt.

        `features` is `encodings[view]`.
        """
        return next(self.segment_each(view, features, [prompt], candidates=candidates))

    def segment_each(
        self, view: View, features: Features, prompts: Iterable[Prompt], *, candidates: bool = False
    ) -> Iterator[Answer]:
        """`segment` for each prompt in turn.

        On a GPU, neighbours with the same parts go together. Padding other prompts to one length
        would change SAM's answers.
        """
        maps = {name: self._hardware.move(value)[None].float() for name, value in features.items()}
        inputs = (self._inputs(prompt, view) for prompt in prompts)
        for _, alike in groupby(inputs, lambda one: {k: v.shape for k, v in one.items()}):
            while batch := list(islice(alike, self._hardware.batch_size)):
                if "input_masks" in batch[0]:  # SAM takes one mask for a whole batch
                    yield from (self._decode(view, maps, [one], candidates)[0] for one in batch)
                else:
                    yield from self._decode(view, maps, batch, candidates)

    @torch.no_grad()
    def _decode(
        self, view: View, maps: Features, prompts: list[dict[str, Tensor]], candidates: bool
    ) -> list[Answer]:
        inputs = {
            name: self._hardware.move(v[None]) for name, v in default_collate(prompts).items()
        }
        output = self._model(
            image_embeddings=self._encoder.embeddings(maps), multimask_output=candidates, **inputs
        )
        logits, side = output.pred_masks[0], self._encoder.size
        if view.size_hw != (side, side):
            logits = resize(logits, (side, side))[..., : view.size_hw[0], : view.size_hw[1]]
        return list(map(Answer, logits.cpu().numpy(), output.iou_scores[0].cpu().numpy()))

    def _inputs(self, prompt: Prompt, view: View) -> dict[str, Tensor]:
        """A prompt as transformers names its parts, without the dimensions of a batch."""
        inputs = {}
        if prompt.box_xyxy is not None:
            inputs["input_boxes"] = _on_view(np.array(prompt.box_xyxy), view).flatten()
        sides = [(prompt.points_xy, 1), (prompt.outside_xy, 0)]
        if clicks := [(xy, side) for some, side in sides if some is not None for xy in some]:
            points_xy, labels = zip(*clicks, strict=True)
            inputs["input_points"] = _on_view(np.array(points_xy), view)
            inputs["input_labels"] = torch.tensor(labels)
        if prompt.logits is not None:
            inputs["input_masks"] = self._mask_input(prompt.logits, view)
        return inputs

    def _mask_input(self, logits: NDArray[np.float32], view: View) -> Tensor:
        """SAM takes a mask at a quarter of its input's size, with any padding as background."""
        side = self._encoder.size // 4
        height, width = (max(length // 4, 1) for length in view.size_hw)
        padded = torch.full((side, side), -float(np.abs(logits).max()))
        padded[:height, :width] = torch.from_numpy(resize_map(logits, (height, width)))
        return padded


def _on_view(points_xy: Points, view: View) -> Tensor:
    # SAM takes pixel indices, and adds the half back itself.
    return torch.tensor(view.place(points_xy) - 0.5, dtype=torch.float32)
