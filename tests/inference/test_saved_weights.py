import pytest
import torch
from made import photo
from safetensors.torch import load_file

from camoseg.inference.model_folder import Model, load_model, save_model
from camoseg.inference.saved_weights import save_trained
from camoseg.runtime.frozen import Frozen
from camoseg.runtime.hardware import Hardware
from camoseg.runtime.rounding import Rounded
from camoseg.students.building import StudentSettings, build_student


def one_block(models):
    return build_student(StudentSettings(encoder=str(models / "wide-dino"), size=56, blocks=(1,)))


@pytest.fixture
def saved(models, tmp_path):
    student = one_block(models)
    save_model(tmp_path, Model(student, student.new_trainable(), (56, 56)))
    return tmp_path


def test_only_the_blocks_that_run_are_saved_and_their_wide_layers_in_8_bits(saved):
    weights = load_file(saved / "encoder/model.safetensors")
    assert not [name for name in weights if "layer.1" in name or "mask_token" in name]
    assert [w.dtype for w in weights.values() if w.ndim == 2] == [torch.int8] * 6


@pytest.mark.parametrize(("precision", "tolerance"), [("float32", 0.01), ("int8", 1e-3)])
def test_a_saved_encoder_gives_the_features_that_it_gave(models, saved, precision, tolerance):
    if precision == "int8" and not torch.cpu.get_capabilities().get("avx2"):
        pytest.skip("needs AVX2")
    hardware, picture = Hardware.detect("cpu", precision), photo(size_hw=(56, 56))[0]
    before, after = (
        Frozen(student.frozen, hardware)([picture])["patches"].float()
        for student in (one_block(models), load_model(saved).student)
    )
    assert (after - before).norm() < tolerance * before.norm()


def test_rounding_twice_changes_nothing_and_no_pair_of_weights_can_overflow():
    rounded = Rounded.of(torch.randn(64, 256, generator=torch.Generator().manual_seed(0)))
    assert torch.equal(Rounded.of(rounded.restored()).integers, rounded.integers)
    assert rounded.integers.int().view(-1, 2).sum(dim=1).abs().max() * 255 < 2**15


def test_large_trained_weights_are_halved_unless_that_would_spoil_them(tmp_path):
    large = torch.rand(512, 512)
    weights = {"large": large, "small": large[0], "huge": large * 1e6, "faint": large * 1e-7}
    save_trained(file := tmp_path / "weights.safetensors", weights)
    assert [name for name, w in load_file(file).items() if w.dtype == torch.float16] == ["large"]
