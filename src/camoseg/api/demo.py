"""The whole job on generated scenes, with the real models."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from camoseg.api.predict import predict
from camoseg.api.train import train
from camoseg.evaluation.folders import evaluate
from camoseg.evaluation.scores import Scores
from camoseg.imaging.images import read_image
from camoseg.imaging.overlays import contact_sheet, outlined
from camoseg.imaging.scenes import scene
from camoseg.labels.masks import OBJECT, read_mask_file, write_mask
from camoseg.progress import say
from camoseg.runs.commands import command_line
from camoseg.storage.folder_lock import lock_folder
from camoseg.storage.outputs import replacing
from camoseg.storage.paths import PathLike

MASKS, UNLABELLED, UNSEEN = 8, 32, 16
SETTINGS: dict[str, object] = {"fit.min_steps": 100}
_PICTURED = 6


@dataclass(frozen=True)
class Demo:
    scores: Scores
    picture: Path

    def __str__(self) -> str:
        scores, out = self.scores, self.picture.parent
        words = ["annotate", str(out / "train" / "images"), "--out", str(out / "my-labels")]
        return (
            f"On {scores.images} scenes that the model never saw: IoU {scores.iou:.3f}, "
            f"S-measure {scores.s_measure:.3f}, weighted F {scores.weighted_f:.3f}.\n"
            f"See {self.picture}\n"
            f"To label such scenes yourself: {command_line(words)}"
        )


def demo(out: PathLike = "camoseg-demo", *, device: str = "auto") -> Demo:
    """Generate camouflage scenes, train on a few of their masks, and score on others."""
    out = Path(out).expanduser()
    with lock_folder(out, "demo", {}, {}):
        say(f"Drawing scenes: {MASKS} with masks, {UNLABELLED} without, and {UNSEEN} for the test.")
        seen = MASKS + UNLABELLED
        for number in range(seen + UNSEEN):
            pixels, mask = scene(number)
            folder, name = out / ("train" if number < seen else "test"), f"scene-{number:02}.png"
            with replacing(folder / "images" / name) as partial:
                Image.fromarray(pixels).save(partial, "PNG", compress_level=1)
            if not MASKS <= number < seen:
                write_mask(folder / "masks" / name, mask, marked=False)
        segmenter = train(out / "train", out=out / "run", settings=SETTINGS, device=device)
        predict(segmenter, out / "test" / "images", out=out / "predictions")
        with replacing(out / "results.png") as partial:
            _picture(out).save(partial, "PNG")
        return Demo(evaluate(out / "predictions", out / "test" / "masks"), out / "results.png")


def _picture(out: Path) -> Image.Image:
    """A contact sheet of the first few test scenes, with their true and predicted masks."""
    paths = sorted((out / "test" / "images").glob("*.png"))[:_PICTURED]
    photos = [np.asarray(read_image(path)) for path in paths]
    rows = {"scene": photos}
    for title, folder in (("truth", out / "test"), ("found", out / "predictions")):
        masks = (read_mask_file(folder / "masks" / path.name).mask == OBJECT for path in paths)
        rows[title] = [outlined(photo, mask) for photo, mask in zip(photos, masks, strict=True)]
    return contact_sheet(rows)
