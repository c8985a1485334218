"""Killed processes, damaged files, full disks. CAMOSEG_KILLS=20 gives the long form."""

import errno
import multiprocessing
import os
import random
import signal
from pathlib import Path

import jobs
import pytest
import torch
from made import collection, save

import camoseg
from camoseg.cli.failures import explain
from camoseg.runtime.cache import Cache
from camoseg.training import checkpoint

KILLS = int(os.environ.get("CAMOSEG_KILLS", 3))


def flip_a_bit(path):
    content = bytearray(path.read_bytes())
    content[-9] ^= 1
    path.write_bytes(content)


@pytest.mark.skipif(os.name != "posix", reason="needs SIGKILL")
@pytest.mark.parametrize("recipe", ["auto", "st-sam", "fcl-cod"])
def test_killed_at_random_it_ends_as_an_unbroken_run(tmp_path, tiny, recipe):
    collection(tmp_path, 12, masks=range(4), boxes=range(4, 8))
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["jobs", "transformers.models.sam2.modeling_sam2"])

    def attempt(out, moment=None):
        events = context.Value("i", 0, lock=False)
        arguments = tmp_path, tiny, recipe, out, moment, events
        (process := context.Process(target=jobs.train_until_killed, args=arguments)).start()
        process.join()
        return process.exitcode, events.value

    status, events = attempt("whole")
    assert status == 0
    # Each broken run is killed up to three times, the first of them anywhere in the whole job.
    chance, kills, number = random.Random(0), 0, 0
    while kills < KILLS:
        out = f"broken-{(number := number + 1)}"
        for reach in (events, events // 2, events // 3):
            status, _ = attempt(out, chance.randint(1, reach))
            assert status in (0, -signal.SIGKILL)
            kills += status != 0
        assert attempt(out)[0] == 0
        for pattern in ("**/*.safetensors", "labels/**/*.*"):
            for file in (tmp_path / "whole").glob(pattern):
                twin = tmp_path / out / file.relative_to(tmp_path / "whole")
                assert twin.read_bytes() == file.read_bytes(), file
        assert not list((tmp_path / out).rglob("*.partial"))


def test_a_cache_entry_with_one_wrong_bit_is_not_used(cache):
    cache.put("ab", {"x": torch.ones(64)})
    assert cache.get("ab")["x"].sum() == 64
    flip_a_bit(next(cache.root.rglob("ab.safetensors")))
    assert cache.get("ab") is None


def test_clearing_the_cache_spares_a_live_run(cache):
    for key in ("aa", "bb"):
        cache.put(key, {"x": torch.ones(1)})
    cache.pin(["aa"])
    with Cache(cache.root) as other:
        assert "in 2 files" in str(other)
        other.clear()
    assert ("aa" in cache, "bb" in cache) == (True, False)


def test_a_damaged_checkpoint_gives_way_to_the_one_before(tmp_path):
    module, file = torch.nn.Linear(9, 9), tmp_path / "a.safetensors"
    optimiser = torch.optim.SGD(module.parameters())
    for steps in (5, 9):
        checkpoint.save(file, module, optimiser, (0, steps))
    flip_a_bit(file)
    assert checkpoint.restore(file, module, optimiser) == (0, 5)
    flip_a_bit(file.with_suffix(".earlier"))
    with pytest.raises(camoseg.CamosegError, match=r"is damaged\. Delete"):
        checkpoint.restore(file, module, optimiser)


@pytest.mark.usefixtures("sighted_teacher")
def test_a_full_disk_names_the_file_and_loses_nothing(tmp_path, tiny, monkeypatch):
    collection(tmp_path, 6, masks=range(2), boxes=[2])
    jobs.train(tmp_path, tiny, "auto", "whole")
    write = Path.write_bytes

    def half(path, content):
        if not (path.parent / "student.earlier").exists():
            return write(path, content)
        write(path, content[:100])
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(Path, "write_bytes", half)
        with pytest.raises(OSError, match="No space") as failure:
            jobs.train(tmp_path, tiny, "auto", "run")
    assert "student.safetensors: No space left on device. Free some" in explain(failure.value)
    jobs.train(tmp_path, tiny, "auto", "run")
    whole, run = (tmp_path / out / "model" / "student.safetensors" for out in ("whole", "run"))
    assert whole.read_bytes() == run.read_bytes()


def test_running_out_of_memory_and_a_read_only_folder_are_explained():
    with pytest.raises(RuntimeError) as failure:
        torch.empty(2**58)
    assert "fit.batch_size" in explain(failure.value)
    assert "you can write to" in explain(OSError(errno.EROFS, "Read-only file system", "run"))
    assert explain(RuntimeError("a fault of ours keeps its traceback")) is None


def test_a_failed_download_is_explained(monkeypatch):
    def refuse(*_, **__):
        raise ConnectionError("the network is down")

    monkeypatch.setattr("huggingface_hub.snapshot_download", refuse)
    with pytest.raises(camoseg.CamosegError, match="failed: the network is down Check"):
        camoseg.load("someone/frogs")


def test_a_pickle_is_never_loaded(tmp_path, tiny):
    save(tmp_path / "encoder" / "config.json", {"model_type": "dinov2"})
    torch.save({}, tmp_path / "encoder" / "pytorch_model.bin")
    images = collection(tmp_path, 1, masks=[0]) / "images"
    settings = tiny | {"student.encoder": tmp_path / "encoder"}
    with pytest.raises(camoseg.CamosegError, match=r"\.safetensors weights"):
        camoseg.train(images, tmp_path / "masks", out=tmp_path / "run", settings=settings)
