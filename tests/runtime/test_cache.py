import os
import shutil
from types import SimpleNamespace

import pytest
import torch
from made import photo, save
from torch import nn

from camoseg import CamosegError
from camoseg.imaging.images import inspect_image
from camoseg.imaging.views import View
from camoseg.runtime.cache import Cache
from camoseg.runtime.encodings import Encodings
from camoseg.runtime.frozen import Frozen
from camoseg.runtime.hardware import Hardware

ENTRY = {"values": torch.zeros(1000, dtype=torch.uint8)}


class Counting(nn.Module):
    seen = 0

    def forward(self, pixels):
        self.seen += len(pixels)
        return {"mean": pixels.float().mean(dim=(2, 3))}


def filled(cache, keys):
    for age, key in enumerate(keys):
        cache.put(key, ENTRY)
        os.utime(next(cache.root.rglob(f"{key}.*")), (age, age))


def test_the_least_recently_used_go_first(tmp_path):
    with Cache(tmp_path, budget_bytes=3500) as cache:
        filled(cache, ["aa", "bb", "cc"])
        with Cache(tmp_path) as earlier:
            earlier.pin(["aa"])
        cache.make_room(1000)
        assert [key in cache for key in ("aa", "bb", "cc")] == [True, False, True]


def test_a_live_runs_entries_stay_and_a_dead_runs_go(tmp_path):
    with Cache(tmp_path, budget_bytes=0) as cache, Cache(tmp_path) as other:
        filled(cache, ["aa", "bb", "cc"])
        cache.pin(["aa"])
        other.pin(["bb"])
        save(tmp_path / "pins" / "killed.keys", "cc\n")
        cache.make_room(1000)
        assert [key in cache for key in ("aa", "bb", "cc")] == [True, True, False]


def test_a_short_disk_is_refused_before_anything_is_evicted(cache, monkeypatch):
    filled(cache, ["aa"])
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=10**9))
    with pytest.raises(CamosegError, match=r"needs 5\.0 GB more.*CAMOSEG_CACHE"):
        cache.make_room(5 * 10**9)
    assert "aa" in cache


def test_each_view_is_encoded_once(tmp_path, cache, cpu):
    first, copy, other = (
        inspect_image(save(tmp_path / f"{name}.png", photo(seed)[0]))
        for name, seed in (("a", 0), ("b", 0), ("c", 1))
    )
    views = [View(image, (8, 8)) for image in (first, copy, other)]
    views += [
        View(first, (9, 9)),
        View(first, (8, 8), flip=True),
        View(first, (8, 8), (0, 0, 9, 9)),
    ]
    network = Counting()
    encodings = Encodings(Frozen(network, cpu), "one", cache)
    assert encodings.price(views).cache_bytes == 5 * 6
    encodings.fill(views, "")
    assert encodings[views[2]]["mean"].tolist() == pytest.approx(
        views[2].pixels().mean(axis=(0, 1)), rel=1e-3
    )
    assert (network.seen, encodings.price(views).seconds) == (5, 0)

    Encodings(Frozen(network, cpu), "another", cache)[views[0]]
    Encodings(Frozen(network, Hardware.detect("cpu", "bfloat16")), "one", cache)[views[0]]
    assert network.seen == 7


def test_a_damaged_entry_is_recomputed(tmp_path, cache, cpu):
    view = View(inspect_image(save(tmp_path / "a.png", photo()[0])), (8, 8))
    encodings = Encodings(Frozen(Counting(), cpu), "one", cache)
    before = encodings[view]["mean"]
    entry = next(cache.root.rglob("*.safetensors"))
    entry.write_bytes(entry.read_bytes()[:-2])
    assert torch.equal(encodings[view]["mean"], before)
