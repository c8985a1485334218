"""Leave out of a score the images that would flatter a model."""

from collections.abc import Sequence, Set

from camoseg.dataset.duplicates import duplicate_groups
from camoseg.errors import CamosegError
from camoseg.imaging.images import ImageFile
from camoseg.labels.sample import Sample
from camoseg.progress import counted, say


def unseen(
    samples: Sequence[Sample], learned: Sequence[ImageFile], digests: Set[str], name: str
) -> list[Sample]:
    """The samples that are in no scene that a model learned from. `name` says what they are.

    `digests` are of the learned images too, and serve for those whose files are gone.
    """
    images = [*(sample.image for sample in samples), *learned]
    groups = duplicate_groups(images)
    seen = {*groups[len(samples) :]}
    seen |= {group for group, image in zip(groups, images, strict=True) if image.digest in digests}
    new = [sample for sample, group in zip(samples, groups, strict=False) if group not in seen]
    if not new:
        raise CamosegError(
            f"The model learned from every image in {name}, or from its near-duplicate, so the "
            "scores would flatter it. Give images of other scenes, or trust the run's own verdict."
        )
    if left_out := len(samples) - len(new):
        images_left_out = counted(left_out, "image")
        say(f"Not scoring {images_left_out} in {name}, of scenes that the model learned from.")
    return new
