import numpy as np
import pytest
from made import coco, collection, photo, rectangle, samples, save

from camoseg import CamosegError
from camoseg.dataset.weakening import Weakening


@pytest.fixture
def full(tmp_path):
    return list(samples(collection(tmp_path, 20) / "images", tmp_path / "truth").values())


def kept(weakened):
    return {sample.name for sample in weakened if sample.kind == "mask"}


def test_draws_are_seeded_and_nested_and_leave_nothing_behind(full):
    few, more = (Weakening(keep).apply(full, 0) for keep in ("10%", 8))
    assert len(kept(few)) == 2
    assert kept(few) < kept(more) == kept(Weakening("40%").apply(full, 0))
    assert kept(more) != kept(Weakening(8).apply(full, 1))
    assert not any(s.mask().any() or s.label_digest for s in few if s.kind == "unlabelled")


def test_masks_become_boxes_or_clicks(tmp_path):
    parts = rectangle(2, 4, 22, 24), rectangle(40, 30, 50, 40)
    save(tmp_path / "images" / "a.png", photo()[0])
    save(tmp_path / "masks" / "a.png", parts[0] | parts[1] | rectangle(60, 0, 61, 1))
    full = list(samples(tmp_path).values())
    whole, regions, clicked = (
        Weakening(None, kind).apply(full, 0)[0] for kind in ("boxes", "region-boxes", "clicks")
    )
    assert [box.xyxy for box in whole.boxes] == [(2, 0, 61, 40)]
    assert [box.xyxy for box in regions.boxes] == [(2, 4, 22, 24), (40, 30, 50, 40)]
    for part, click in zip(parts, clicked.clicks, strict=True):
        assert part[tuple(click.points_xy[0, ::-1].astype(int))]
    assert not any(sample.mask().any() for sample in (whole, regions, clicked))


def test_a_mask_beside_a_box_is_denied_too(tmp_path):
    collection(tmp_path, 2, masks=range(2))
    extra = save(tmp_path / "b.json", coco({"000.png": [{"bbox": [0, 0, 5, 5]}]}))
    mixed = list(samples(tmp_path / "images", [tmp_path / "masks", extra]).values())
    weak = Weakening(None, "boxes").apply(mixed, 0)
    assert [(len(sample.boxes), sample.drawing) for sample in weak] == [(2, None), (1, None)]


def test_blank_masks_are_drawn_like_any_other_or_skipped(tmp_path):
    collection(tmp_path, 8, masks=range(4))
    for number in range(4, 8):
        save(tmp_path / "masks" / f"{number:03}.png", np.zeros((48, 64), bool))
    save(tmp_path / "blank" / "a.png", photo(50)[0])
    given = tmp_path / "images", tmp_path / "masks"
    drawn = Weakening("50%").apply(list(samples(*given, empty=tmp_path / "blank").values()), 0)
    assert sorted(s.kind for s in drawn) == ["empty"] * 3 + ["mask"] * 2 + ["unlabelled"] * 4
    assert len(samples(*given, empty=tmp_path / "blank", skip_empty=True)) == 5


@pytest.mark.parametrize(
    ("keep", "message"),
    [("0.01", "such as 40"), (-1, "such as 40"), ("1%", "is 0 of 20 masks"), (21, "from 1 to 20")],
)
def test_a_bad_count_is_explained(full, keep, message):
    with pytest.raises(CamosegError, match=message):
        Weakening(keep).apply(full, 0)
