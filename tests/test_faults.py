"""Killed processes, damaged files, full disks. CAMOSEG_KILLS=20 gives the long form."""

import errno
import json
import multiprocessing
import os
import random
import shutil
import signal
from functools import partial
from pathlib import Path
from unittest.mock import Mock

import jobs
import numpy as np
import pytest
import torch
from made import collection, rows, save

import camoseg
from camoseg.cli import main
from camoseg.cli.failures import explain
from camoseg.runs.folder import RunFolder
from camoseg.runtime import hub
from camoseg.runtime.cache import Cache
from camoseg.runtime.frozen import Frozen
from camoseg.storage.outputs import write_json
from camoseg.storage.prediction_log import open_log
from camoseg.teacher.models import load_sam
from camoseg.training import checkpoint
from camoseg.training.targets import Target

KILLS = int(os.environ.get("CAMOSEG_KILLS", 3))
ON_POSIX = pytest.mark.skipif(os.name != "posix", reason="needs SIGKILL and a fork server")


def flip_a_bit(path):
    content = bytearray(path.read_bytes())
    content[-9] ^= 1
    path.write_bytes(content)


def start(job, root, *arguments, out, moment=None, cache=None):
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["jobs", "transformers.models.sam2.modeling_sam2"])
    events, work = context.Value("i", 0, lock=False), partial(job, root, *arguments, out)
    arguments = work, root, cache or root / f"cache-{out}", moment, events
    (process := context.Process(target=jobs.until_killed, args=arguments)).start()
    return process, events


def ended(process, events):
    process.join()
    return process.exitcode, events.value


def assert_same(whole, other, *patterns):
    for pattern in patterns:
        files = list(whole.glob(pattern))
        assert files
        for file in files:
            assert (other / file.relative_to(whole)).read_bytes() == file.read_bytes(), file
    assert not list(other.rglob("*.partial"))


@ON_POSIX
@pytest.mark.parametrize("recipe", ["auto", "st-sam", "fcl-cod"])
def test_killed_at_random_it_ends_as_an_unbroken_run(tmp_path, tiny, recipe):
    collection(tmp_path, 12, masks=range(4), boxes=range(4, 8))

    def attempt(out, moment=None):
        return ended(*start(jobs.train, tmp_path, tiny, recipe, out=out, moment=moment))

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
        assert_same(tmp_path / "whole", tmp_path / out, "**/*.safetensors", "labels/**/*.*")


@ON_POSIX
@pytest.mark.parametrize("job", [jobs.label, jobs.predict])
def test_a_killed_job_does_only_what_is_left(tmp_path, tiny, run, job):
    collection(tmp_path, 30, boxes=range(30))
    attempt = partial(start, job, tmp_path, run if job is jobs.predict else tiny)
    _, events = ended(*attempt(out="whole"))
    assert ended(*attempt(out="broken", moment=events * 3 // 4))[0] == -signal.SIGKILL
    status, again = ended(*attempt(out="broken"))
    assert (status, again < 0.9 * events) == (0, True)
    assert_same(tmp_path / "whole", tmp_path / "broken", "masks/*", "*.csv")


@ON_POSIX
def test_a_killed_compression_ends_as_an_unbroken_one(tmp_path, tiny, run):
    attempt = partial(start, jobs.compress, collection(tmp_path, 26), run, tiny)
    status, events = ended(*attempt(out="whole"))
    chance = random.Random(0)
    for _ in range(KILLS):
        moment = chance.randint(events // 4, events // 2)
        assert ended(*attempt(out="broken", moment=moment))[0] in (0, -signal.SIGKILL)
    assert (status, ended(*attempt(out="broken"))[0]) == (0, 0)
    assert_same(tmp_path / "whole", tmp_path / "broken", "model/**/*.*")


@ON_POSIX
def test_two_jobs_share_a_cache_at_once(tmp_path, tiny):
    collection(tmp_path, 30, boxes=range(30))
    both = [start(jobs.label, tmp_path, tiny, out=out, cache=tmp_path / "cache") for out in "ab"]
    assert [ended(*started)[0] for started in both] == [0, 0]
    assert_same(tmp_path / "a", tmp_path / "b", "masks/*")
    assert len(list((tmp_path / "cache").rglob("*.safetensors"))) == 30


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


def refusing(code):
    def refuse(_, path):
        raise OSError(code, os.strerror(code), str(path))

    return refuse


@pytest.mark.parametrize(
    ("target", "fault", "message"),
    [
        ("os.replace", refusing(errno.EROFS), "camoseg.json: Read-only .* you can write to"),
        ("os.replace", refusing(errno.ENOSPC), "camoseg.json: No space .* Free some space"),
        ("torch.nn.Module.load_state_dict", lambda *_: torch.empty(2**58), "Out of memory. Close"),
        ("camoseg.runtime.frozen.Frozen._run", lambda *_: np.empty(2**58), "^1$"),  # failed rows
    ],
)
def test_a_command_names_cause_and_remedy_and_then_goes_on(
    run, tmp_path, monkeypatch, target, fault, message
):
    line = ["camoseg", "predict", run, run.parent / "images", "--out", tmp_path]
    monkeypatch.setattr("sys.argv", [*map(str, line)])
    with monkeypatch.context() as patch:
        patch.setattr(target, fault)
        with pytest.raises(SystemExit, match=message):
            main()
    with pytest.raises(SystemExit, match=r"^0$"):
        main()
    assert len(rows(tmp_path / "images.csv")) == 10


def test_a_fault_of_ours_keeps_its_traceback():
    assert explain(RuntimeError("shapes differ")) is None


def test_a_batch_too_large_for_a_gpu_goes_singly(cpu):
    class Small(torch.nn.Module):
        def forward(self, pixels):
            if len(pixels) > 1:
                raise torch.OutOfMemoryError
            return {"pixels": pixels}

    pictures = [np.full((2, 2, 3), number, np.uint8) for number in range(3)]
    assert Frozen(Small(), cpu)(pictures)["pixels"][:, 0, 0, 0].tolist() == [0, 1, 2]


def test_a_file_is_on_the_disk_before_it_replaces_another(tmp_path, monkeypatch):
    file, seen = save(tmp_path / "a.json", "old"), []
    monkeypatch.setattr("os.fsync", lambda _: seen.append(file.read_text()))
    write_json(file, "new")
    assert seen == ["old"]


def test_damaged_notes_of_progress_are_named(tmp_path):
    save(tmp_path / "work" / "step.json", "")
    with pytest.raises(camoseg.CamosegError, match=r"step\.json is damaged\. Delete"):
        RunFolder(tmp_path).once("step", dict)
    with (
        pytest.raises(camoseg.CamosegError, match="or delete it"),
        open_log(save(tmp_path / "journal", "not a database" * 99)),
    ):
        pass


def test_a_run_keeps_the_precision_that_it_began_with(tmp_path):
    for now in ("int8", "bfloat16"):
        with RunFolder(tmp_path).pinned_precision(now) as used:
            assert used == "int8"


def test_a_failed_download_is_explained(monkeypatch):
    def refuse(*_, **__):
        raise ConnectionError("the network is down")

    monkeypatch.setattr("huggingface_hub.snapshot_download", refuse)
    with pytest.raises(camoseg.CamosegError, match=r"failed: the network is down\. Check"):
        camoseg.load("someone/frogs")


def test_a_pickle_is_never_loaded(tmp_path, tiny):
    save(tmp_path / "encoder" / "config.json", {"model_type": "dinov2"})
    torch.save({}, tmp_path / "encoder" / "pytorch_model.bin")
    images = collection(tmp_path, 1, masks=[0]) / "images"
    settings = tiny | {"student.encoder": tmp_path / "encoder"}
    with pytest.raises(camoseg.CamosegError, match=r"\.safetensors weights"):
        camoseg.train(images, tmp_path / "masks", out=tmp_path / "run", settings=settings)


def test_a_model_cannot_name_code_to_fetch(run, tmp_path):
    model = shutil.copytree(run / "model", tmp_path / "model")
    description = json.loads((model / "model.json").read_text())
    description["student"] |= {"network": "pyramid", "encoder": "hf-hub:someone/resnet18"}
    save(model / "model.json", description)
    with pytest.raises(camoseg.CamosegError, match="not a timm model"):
        camoseg.load(model)


@pytest.mark.usefixtures("sighted_teacher")
def test_a_disk_that_fills_under_the_cache_loses_nothing(tmp_path, tiny, monkeypatch):
    collection(tmp_path, 6, boxes=range(6))
    monkeypatch.setenv("CAMOSEG_CACHE", str(cache := tmp_path / "cache"))
    write, room = Path.write_bytes, iter([True] * 4)

    def half(path, content):
        if next(room, False):
            return write(path, content)
        write(path, content[:100])
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(Path, "write_bytes", half)
        with pytest.raises(OSError, match="No space") as failure:
            jobs.label(tmp_path, tiny, "out")
    assert explain(failure.value).startswith(str(cache))
    assert [path.suffix for path in cache.glob("features-*/*/*")] == [".safetensors"] * 4
    jobs.label(tmp_path, tiny, "out")
    assert len(rows(tmp_path / "out" / "labels.csv")) == 6


def test_a_killed_runs_half_written_entry_is_swept_away(cache):
    old, new = (save(cache.root / f"features-1/ab/.{name}.partial", "half") for name in "ab")
    os.utime(old, (0, 0))
    cache.make_room(0)
    assert (old.exists(), new.exists()) == (False, True)


def test_a_download_to_a_full_disk_says_so(monkeypatch):
    full = Mock(side_effect=OSError(errno.ENOSPC, "No space left on device"))
    monkeypatch.setattr("huggingface_hub.snapshot_download", full)
    with pytest.raises(camoseg.CamosegError, match=r"No space left.*HF_HOME"):
        hub.fetch("someone/dino")


def test_a_damaged_target_is_named(tmp_path):
    with pytest.raises(camoseg.CamosegError, match=r"a\.png cannot be read.*work folder"):
        Target.load(save(tmp_path / "a.png", "half"))


def test_only_weights_and_json_are_downloaded(models, monkeypatch):
    monkeypatch.setattr(
        "huggingface_hub.snapshot_download", ask := Mock(return_value=models / "dino")
    )
    hub.fetch("someone/dino")
    assert all(
        p.endswith((".json", ".safetensors")) for p in ask.call_args.kwargs["allow_patterns"]
    )


def test_a_teachers_config_chooses_no_pickle_and_no_kernel(models, tmp_path):
    folder = shutil.copytree(models / "sam2", tmp_path / "sam2")
    config = hub.read_config(folder)
    save(folder / "config.json", config | {"attn_implementation": "eager"})
    model, _ = load_sam(folder, 64)
    assert model.mask_decoder.config._attn_implementation == "sdpa"
    save(folder / "config.json", config | {"transformers_weights": "adapter_model.bin"})
    with pytest.raises(camoseg.CamosegError, match=r"names adapter_model\.bin"):
        load_sam(folder, 64)
