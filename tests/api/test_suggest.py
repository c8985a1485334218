import re

import numpy as np
import pytest
from made import collection, save

import camoseg
from camoseg.labelling.selection import followers, most_useful
from camoseg.runtime.frozen import Frozen


def test_one_of_each_kind_the_commonest_or_neediest_first():
    kinds = np.repeat([0, 1, 2], [8, 5, 3])
    vectors = np.float32(np.eye(9)[kinds] + np.random.default_rng(0).normal(0, 0.02, (16, 9)))
    even, nothing = np.ones(16, np.float32), np.zeros(16, bool)
    assert kinds[most_useful(vectors, even, nothing, 3)].tolist() == [0, 1, 2]
    assert kinds[most_useful(vectors, even + 9 * (kinds == 2), nothing, 1)].tolist() == [2]
    assert kinds[most_useful(vectors, even, np.arange(16) == 0, 2)].tolist() == [1, 2]
    assert sorted(most_useful(vectors, even, kinds > 0, 99)) == list(range(8))
    assert followers(vectors, np.arange(16) == 0, [8, 13]) == [4, 2]
    assert followers(vectors, kinds > 0, list(range(8))) == [0] * 8


def test_before_any_label_and_after_a_run(tmp_path, tiny, sighted_teacher, monkeypatch):
    images = collection(tmp_path, 8, masks=range(3)) / "images"
    settings = {key: value for key, value in tiny.items() if key.startswith("student")}
    assert len(set(camoseg.suggest(images, count=4, settings=settings))) == 4
    camoseg.train(images, tmp_path / "masks", out=tmp_path / "run", settings=tiny)
    monkeypatch.setattr(Frozen, "__call__", None)  # it is all in the cache
    suggested = camoseg.suggest(images, run=tmp_path / "run")
    assert sorted(path.stem for path in suggested) == ["003", "004", "005", "006", "007"]
    said = []
    two = camoseg.suggest(images, run=tmp_path / "run", count=2, show=said.append)
    pattern = r"  (\S+): stands (?:for \d others?|only for itself); \w+ doubt \([01]\.\d\d\)"
    assert re.findall(pattern, said[0]) == [path.name for path in two]
    with pytest.raises(camoseg.CamosegError, match="has a mask already"):
        camoseg.suggest(images, tmp_path / "truth")


def test_export_takes_a_list_of_images(run, tmp_path, capsys):
    images, found = run.parent / "images", tmp_path / "found"
    camoseg.predict(run, [images / f"00{number}.png" for number in range(4)], out=found)
    listed = save(tmp_path / "next.txt", "".join(f"{images}/00{n}.png\n" for n in (3, 1, 8)))
    exported = camoseg.export_labels(found, out=tmp_path / "drafts", format="cvat", images=listed)
    assert sorted(p.name for p in (tmp_path / "drafts/images").iterdir()) == ["001.png", "003.png"]
    assert exported.images == 2
    assert f"Left out 1 image, such as {images / '008.png'}" in capsys.readouterr().err
    with pytest.raises(camoseg.CamosegError, match="no model's mask for any of those"):
        camoseg.export_labels(run, out=tmp_path / "none", format="cvat", images=listed)
