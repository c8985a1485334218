import re
from pkgutil import resolve_name
from unittest.mock import MagicMock, Mock

import pytest
from huggingface_hub import constants, errors

from camoseg import CamosegError
from camoseg.runtime import hub


def http_error(status, kind=errors.HfHubHTTPError):
    response = MagicMock(status_code=status, headers={})
    return kind(f"{status} Client Error.\n\nThe detail", response=response)


def wrapped(cause):
    error = errors.LocalEntryNotFoundError("Cannot find an appropriate cached snapshot folder")
    error.__cause__ = cause
    return error


@pytest.mark.parametrize(
    ("error", "message"),
    [
        (http_error(401, errors.RepositoryNotFoundError), "no model of that name.*private.*login"),
        (http_error(401, errors.GatedRepoError), "Accept the terms at .*/some/model"),
        (http_error(401), "rejected your access token.*HF_TOKEN"),
        (http_error(404, errors.RevisionNotFoundError), "lacks revision.*HF_ENDPOINT"),
        (wrapped(http_error(403)), "refused.*firewall or proxy"),
        (wrapped(http_error(429)), "busy or down.*few minutes"),
        (wrapped(errors.OfflineModeIsEnabled()), "HF_HUB_OFFLINE is set"),
        (wrapped(OSError("no route.")), "no route. Check the connection"),
        (errors.HFValidationError(), "named OWNER/NAME"),
    ],
)
def test_a_failed_download_gives_its_cause_and_remedy(monkeypatch, error, message):
    monkeypatch.setattr("huggingface_hub.snapshot_download", Mock(side_effect=error))
    with pytest.raises(CamosegError, match=f"some/model is not a folder.*{message}"):
        hub.fetch("some/model")


def test_telemetry_is_off_during_a_download_and_only_then(models, monkeypatch):
    def snapshot(*_, **__):
        assert constants.HF_HUB_DISABLE_TELEMETRY
        return models / "dino"

    monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", False)
    monkeypatch.setattr("huggingface_hub.snapshot_download", snapshot)
    assert hub.fetch("some/model") == models / "dino"
    assert not constants.HF_HUB_DISABLE_TELEMETRY


def test_the_default_recipes_models_are_pinned(models, monkeypatch):
    snapshot = Mock(return_value=models / "dino")
    monkeypatch.setattr("huggingface_hub.snapshot_download", snapshot)
    for preset in resolve_name("camoseg.recipes.auto:RECIPE").presets.values():
        for name in (preset.student.encoder, preset.teacher.model):
            hub.fetch(name)
            assert re.fullmatch("[0-9a-f]{40}", snapshot.call_args.kwargs["revision"])
