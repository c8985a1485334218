import subprocess
import sys

import pytest
import torch
import transformers
from torch.nn import functional

from camoseg.networks.layers import normalise
from camoseg.students.building import StudentSettings, build_student


@pytest.mark.parametrize("size", [42, 70, 98])
@pytest.mark.parametrize("is_gated", [False, True])
@pytest.mark.parametrize("family", ["Dinov2", "Dinov2WithRegisters"])
def test_features_are_those_of_transformers(tmp_path, family, is_gated, size):
    torch.manual_seed(0)
    shape = {"hidden_size": 32, "num_hidden_layers": 3, "num_attention_heads": 2}
    config = getattr(transformers, f"{family}Config")(
        **shape, image_size=70, patch_size=14, use_swiglu_ffn=is_gated
    )
    whole = getattr(transformers, f"{family}ForImageClassification")(config)
    stock = whole.base_model.eval().requires_grad_(False)
    for weight in stock.parameters():
        weight += torch.randn_like(weight) / 5
    (whole if size == 70 else stock).save_pretrained(tmp_path, max_shard_size="100KB")

    pixels = torch.randint(256, (2, 3, size, size), dtype=torch.uint8)
    states = stock(normalise(pixels), output_hidden_states=True).hidden_states
    patches = [functional.layer_norm(states[n][:, -((size // 14) ** 2) :], [32]) for n in (1, 2)]
    ours = build_student(StudentSettings(encoder=str(tmp_path), size=size, blocks=(1, 2))).frozen
    found = ours(pixels)["patches"].flatten(2).mT
    torch.testing.assert_close(found, torch.cat(patches, dim=2), atol=1e-4, rtol=0)


def test_predicting_imports_no_library_of_models(run, tmp_path):
    program = (
        "import sys, camoseg; camoseg.predict(sys.argv[1], sys.argv[2], out=sys.argv[3]);"
        "print(*{'transformers', 'timm', 'torchvision', 'torch._dynamo'} & set(sys.modules))"
    )
    command = [sys.executable, "-c", program, run, run.parent / "images", tmp_path / "out"]
    assert not subprocess.run(command, capture_output=True, check=True).stdout.strip()
