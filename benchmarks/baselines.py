"""Prints the seconds that a stock float32 model takes for an image, once loaded and warm.

Usage: baselines.py NAME IMAGES
"""

import sys
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median

import numpy as np
import torch
import transformers
from measuring import CLOCK
from PIL import Image

from camoseg.dataset.listing import find_images
from camoseg.imaging.images import read_image
from camoseg.imaging.views import stretch
from camoseg.networks.layers import normalise
from camoseg.runtime.hub import fetch
from camoseg.storage.problems import Problems
from camoseg.students.building import StudentSettings, build_student
from camoseg.teacher.teacher import TeacherSettings

FEWEST_CALLS, FEWEST_SECONDS = 5, 15
SAM_B = "facebook/sam-vit-base"

Prepare = Callable[[Image.Image], Callable[[], object]]
"""Gives the work to be timed on a picture."""


def square(picture: Image.Image, side: int) -> torch.Tensor:
    return torch.from_numpy(stretch(picture, (side, side))).permute(2, 0, 1)[None]


def sam_b_encoding() -> Prepare:
    model = transformers.SamModel.from_pretrained(fetch(SAM_B))
    processor = transformers.SamImageProcessor()

    def prepare(picture: Image.Image) -> Callable[[], object]:
        pixels = processor(picture, return_tensors="pt").pixel_values
        return lambda: model.get_image_embeddings(pixels)

    return prepare


def sam_b_labelling() -> Prepare:
    model = transformers.SamModel.from_pretrained(fetch(SAM_B))
    processor = transformers.SamProcessor(transformers.SamImageProcessor())

    def label(picture: Image.Image) -> object:
        box = np.multiply(picture.size * 2, (0.2, 0.2, 0.7, 0.7)).tolist()
        inputs = processor(picture, input_boxes=[[box]], return_tensors="pt")
        masks = model(**inputs, multimask_output=False).pred_masks
        sizes = inputs["original_sizes"], inputs["reshaped_input_sizes"]
        return processor.image_processor.post_process_masks(masks, *sizes)

    return lambda picture: lambda: label(picture)


def teacher_labelling(side: int = 512) -> Prepare:
    model = transformers.Sam2Model.from_pretrained(fetch(TeacherSettings().model))
    model.backbone_feature_sizes = [[side // stride] * 2 for stride in (4, 8, 16)]
    model.prompt_encoder.input_image_size = side
    model.prompt_encoder.image_embedding_size = (side // 16,) * 2
    box = torch.tensor([[[0.2, 0.2, 0.7, 0.7]]]) * side

    def label(picture: Image.Image) -> object:
        output = model(normalise(square(picture, side)), input_boxes=box, multimask_output=False)
        return torch.nn.functional.interpolate(output.pred_masks[0], picture.size[::-1]) > 0

    return lambda picture: lambda: label(picture)


def forward_pass(network: Callable[[torch.Tensor], object], side: int) -> Prepare:
    def prepare(picture: Image.Image) -> Callable[[], object]:
        pixels = square(picture, side).float()
        return lambda: network(pixels)

    return prepare


def dinov2_small() -> Prepare:
    return forward_pass(transformers.AutoModel.from_pretrained(fetch("facebook/dinov2-small")), 448)


def fcl_cod_detector() -> Prepare:
    settings = StudentSettings.usual("fcl-cod").model_copy(update={"pretrained": False})
    return forward_pass(build_student(settings).new_trainable().eval(), settings.size)


@torch.no_grad()
def main(name: str, images: str) -> None:
    paths = [item.path for item in find_images([Path(images)], Problems())]
    prepare, times, clock = globals()[name](), [], getattr(time, CLOCK)
    while len(times) <= FEWEST_CALLS or sum(times) < FEWEST_SECONDS:
        work = prepare(read_image(paths[len(times) % len(paths)]))
        start = clock()
        work()
        times.append(clock() - start)
    print(median(times[1:]))  # the first warms up


if __name__ == "__main__":
    main(*sys.argv[1:])
