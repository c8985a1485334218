"""SAM and SAM 2 behind one class, which owns all coordinates."""

from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from pydantic import Field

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
    size: int | None = Field(default=None, ge=64, le=2048, multiple_of=32)  # None: 512, or 1024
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
    def __init__(self, settings: TeacherSettings, hardware: Hardware, cache: Cache) -> None:
        folder = hub.fetch(settings.model)
        self._model, self._encoder = load_sam(folder, settings.size)
        self.settings, self._device = settings, hardware.device
        self._model.mask_decoder.dynamic_multimask_via_stability = settings.swap_unsure
        digest = hub.weights_digest(folder)
        identity = f"sam {digest} {self._encoder.size}"
        if settings.adapter:
            apply_adapter(settings.adapter, self._encoder, digest)
            identity += f" {adapter_digest(settings.adapter)}"
        self.encodings = Encodings(Frozen(self._encoder, hardware), identity, cache)
        self._model.to(self._device)

    def view(self, image: ImageFile, crop_xyxy: Crop | None = None) -> View:
        return self._encoder.view(image, crop_xyxy)

    @torch.no_grad()
    def segment(
        self, view: View, features: Features, prompt: Prompt, *, candidates: bool = False
    ) -> Answer:
        """One mask, or with `candidates` SAM's three readings of the prompt.

        `features` is `encodings[view]`. Prompts go one at a time, since padding them to one
        length would change SAM's answers.
        """
        inputs = {}
        if prompt.box_xyxy is not None:
            inputs["input_boxes"] = self._on_view(np.array(prompt.box_xyxy), view).view(1, 1, 4)
        sides = [(prompt.points_xy, 1), (prompt.outside_xy, 0)]
        if clicks := [(xy, side) for some, side in sides if some is not None for xy in some]:
            points_xy, labels = zip(*clicks, strict=True)
            inputs["input_points"] = self._on_view(np.array(points_xy), view)[None, None]
            inputs["input_labels"] = torch.tensor([[labels]], device=self._device)
        if prompt.logits is not None:
            inputs["input_masks"] = self._mask_input(prompt.logits, view)
        batch = {name: value[None].to(self._device).float() for name, value in features.items()}
        output = self._model(
            image_embeddings=self._encoder.embeddings(batch), multimask_output=candidates, **inputs
        )
        logits, side = output.pred_masks[0], self._encoder.size
        if view.size_hw != (side, side):
            logits = resize(logits, (side, side))[..., : view.size_hw[0], : view.size_hw[1]]
        return Answer(logits[0].cpu().numpy(), output.iou_scores[0, 0].cpu().numpy())

    def _mask_input(self, logits: NDArray[np.float32], view: View) -> torch.Tensor:
        """SAM takes a mask at a quarter of its input's size, with any padding as background."""
        side = self._encoder.size // 4
        height, width = (max(length // 4, 1) for length in view.size_hw)
        padded = torch.full((1, 1, side, side), -float(np.abs(logits).max()))
        padded[..., :height, :width] = torch.from_numpy(resize_map(logits, (height, width)))
        return padded.to(self._device)

    def _on_view(self, points_xy: Points, view: View) -> torch.Tensor:
        # SAM takes pixel indices, and adds the half back itself.
        return torch.tensor(view.place(points_xy) - 0.5, dtype=torch.float32, device=self._device)
