"""Typed settings, and the ways in which users change them."""

import difflib
import json
import tomllib
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Annotated, Any, TypeVar

import yaml
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from camoseg.errors import CamosegError
from camoseg.labels.formats.documents import read_text
from camoseg.storage.outputs import flatten
from camoseg.storage.paths import PathLike

Share = Annotated[float, Field(ge=0, le=1)]


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    def implied(self, changes: Mapping[str, object]) -> dict[str, object]:
        """Further changes that follow from `changes`. Keys are dotted, and `changes` prevail."""
        return {
            f"{name}.{key}": value
            for name, section in self._sections()
            for key, value in section.implied(_under(f"{name}.", changes)).items()
        }

    def ignored(self) -> dict[str, str]:
        """The dotted keys that have no effect with the other settings, each with the cause."""
        return {
            f"{name}.{key}": cause
            for name, section in self._sections()
            for key, cause in section.ignored().items()
        }

    def _sections(self) -> list[tuple[str, "Settings"]]:
        return [(name, value) for name, value in self if isinstance(value, Settings)]


def _under(prefix: str, changes: Mapping[str, object]) -> dict[str, object]:
    return {k.removeprefix(prefix): value for k, value in changes.items() if k.startswith(prefix)}


S = TypeVar("S", bound=Settings)


def changed(base: S, changes: Mapping[str, Any] | None, config: PathLike | None = None) -> S:
    """`base` with a user's config file and then their `changes`. Each value must have an effect."""
    given = flatten(_read_config(config)) | flatten(changes or {})
    settings = with_values(base, given)
    causes = settings.ignored()
    if faults := [f"{key} has no effect, because {causes[key]}" for key in given if key in causes]:
        raise CamosegError(f"{'; '.join(faults)}. Remove {'them' if faults[1:] else 'it'}.")
    return settings


def with_values(base: S, values: Mapping[str, Any]) -> S:
    """`base` with `values`, whose keys are nested or dotted."""
    content, given = base.model_dump(), flatten(values)
    known = list(flatten(content))
    for key, value in (base.implied(given) | given).items():
        if key not in known:
            close = difflib.get_close_matches(key, known, n=1)
            hint = f"Did you mean {close[0]}?" if close else f"There are: {', '.join(known)}."
            raise CamosegError(f"There is no setting {key}. {hint}")
        *sections, name = key.split(".")
        section = content
        for part in sections:
            section = section[part]
        section[name] = str(value) if isinstance(value, Path) else value
    try:
        return base.model_validate(content)
    except ValidationError as error:
        faults = (
            f"{'.'.join(map(str, e['loc']))}"
            + ("" if isinstance(e["input"], dict) else f"={e['input']}")
            + f": {e['msg'].removeprefix('Value error, ')}"
            for e in error.errors()
        )
        raise CamosegError(f"Bad setting {'; '.join(faults)}.") from None


def _read_config(config: PathLike | None) -> Mapping[str, Any]:
    if config is None:
        return {}
    path = Path(config)
    parsers: dict[str, Callable[[str], Any]] = {".toml": tomllib.loads, ".json": json.loads}
    parse = parsers.get(path.suffix.lower(), yaml.safe_load)
    try:
        content = parse(read_text(path)) or {}
    except (OSError, ValueError, yaml.YAMLError) as error:
        raise CamosegError(f"{path} cannot be read as TOML, YAML or JSON: {error}") from None
    if not isinstance(content, dict):
        raise CamosegError(f"{path} must map the names of settings to values.")
    return content
