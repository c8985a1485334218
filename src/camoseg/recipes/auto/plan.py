"""Which images train, which get pseudo-labels, and which are scored."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from camoseg.dataset.holdout import to_score, varied
from camoseg.dataset.loading import Dataset
from camoseg.imaging.tiles import Crop, tiles
from camoseg.labels.sample import Sample
from camoseg.progress import counted, say
from camoseg.recipes.auto.settings import AutoSettings, RevisionSettings
from camoseg.recipes.auto.tiling import training_tiles
from camoseg.runs.validation import scorable
from camoseg.training.presence import FEWEST_SCENES

_MOST_SCORED, _MOST_SCORED_TILES = 200, 500  # for each kind of label


@dataclass(frozen=True)
class Plan:
    true: list[Sample]  # masks and known-empty images
    weak: list[Sample]  # boxes, clicks and a model's masks
    revised: list[list[Sample]]  # for each revision, the samples that the teacher draws again
    pool: list[Sample]  # unlabelled
    asked: list[list[Sample]]  # for each round, the pool's samples that get pseudo-labels
    validation: list[Sample]  # the user's own, which is scored after each fit
    scored: list[Sample]  # the labelled samples that cross-validation scores
    tile: int | None  # a tile's side, if images are taken in tiles
    parts: dict[Sample, list[Crop | None]]  # each image's tiles to learn from; [None] if whole
    has_presence_head: bool
    is_fine: bool = False  # the student has the fine decoder

    @property
    def has_masks(self) -> bool:
        return any(sample.kind == "mask" for sample in self.true)

    @property
    def has_blanks(self) -> bool:
        return any(sample.kind == "empty" for sample in self.labelled)

    @property
    def labelled(self) -> list[Sample]:
        return self.true + self.weak

    @property
    def only_clicked(self) -> list[Sample]:
        return [sample for sample in self.labelled if sample.clicks and not sample.boxes]

    @property
    def revised_clicks(self) -> list[Sample]:
        return [sample for each in self.revised[:1] for sample in each if not sample.boxes]

    @property
    def decodes_blanks(self) -> bool:
        """Whether the decoder learns from empty images.

        They shrink the light decoder's masks, so they are left to the presence head if they show
        enough scenes to fit it.
        """
        scenes = {sample.group for sample in self.true if sample.kind == "empty"}
        return self.is_fine or not self.has_presence_head or len(scenes) < FEWEST_SCENES

    def boxed_parts(self, samples: Sequence[Sample]) -> int:
        """How many views have boxes. They count twice, since longer training pays on them."""
        return sum(len(self.parts[sample]) for sample in samples if sample.boxes)

    def with_fine_decoder(self) -> "Plan":
        return replace(self, is_fine=True)


def make_plan(dataset: Dataset, settings: AutoSettings, tile: int | None) -> Plan:
    each = max(len(tiles(sample.image.size_hw, tile)) for sample in dataset.train)
    most_scored = max(_MOST_SCORED_TILES // each, 2 * FEWEST_SCENES) if tile else _MOST_SCORED
    spare = _spare_empties(dataset.train, settings)
    labelled = [s for s in dataset.train if s.kind != "unlabelled" and s not in spare]
    pool = [s for s in dataset.train if s.kind == "unlabelled"]
    limit = settings.self_training.pool if settings.self_training.rounds and not tile else 0
    if tile:
        unused = " Unlabelled images are not used with tiles." * bool(pool)
        say(f"Taking the images in tiles of {tile} pixels, up to {each:,} each.{unused}")
    if len(pool) > limit > 0:
        say(
            f"Self-training on a varied {limit:,} of the {counted(len(pool), 'unlabelled image')}. "
            "Set self_training.pool to use more."
        )
    pool = varied(pool, limit, settings.seed)
    has_presence_head = settings.empty.check and settings.student.network == "dino" and not tile
    return Plan(
        true=[s for s in labelled if s.is_true],
        weak=[s for s in labelled if not s.is_true],
        revised=[] if tile else _revised_by_round(labelled, settings.revisions),
        pool=pool,
        asked=_asked_by_round(pool, settings),
        validation=scorable(dataset.validation),
        scored=to_score(labelled, most_scored),
        tile=tile,
        parts=training_tiles(labelled + pool, tile, settings),
        has_presence_head=has_presence_head,
    )


def _spare_empties(samples: Sequence[Sample], settings: AutoSettings) -> set[Sample]:
    """The empty images beyond `empty.most`. Those from a review stay, as a model erred on them."""
    empty = [sample for sample in samples if sample.kind == "empty" and not sample.decision]
    used = set(varied(empty, settings.empty.most, settings.seed))
    if len(used) < len(empty):
        say(
            f"Learning from a varied {len(used):,} of the {counted(len(empty), 'empty image')}. "
            "Set empty.most to use more."
        )
    return set(empty) - used


def _revised_by_round(samples: Sequence[Sample], settings: RevisionSettings) -> list[list[Sample]]:
    times = {s: settings.boxes * bool(s.boxes) or settings.clicks * bool(s.clicks) for s in samples}
    return [[s for s in samples if times[s] > done] for done in range(max(times.values()))]


def _asked_by_round(pool: Sequence[Sample], settings: AutoSettings) -> list[list[Sample]]:
    """A growing, varied part of the pool, which teaches more than the surest images would."""
    own = settings.self_training
    total = min(max(own.asked_share * len(pool), own.min_asked), len(pool))
    counts = [math.ceil(total * (number + 1) / own.rounds) for number in range(own.rounds)]
    return [varied(pool, count, settings.seed) for count in counts if count]
