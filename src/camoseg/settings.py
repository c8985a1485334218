"""Typed settings, and the ways in which users change them."""

import difflib
import json
import tomllib
from collections.abc import Callable, Iterable, Mapping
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
        """Values that follow from `changes`, unless they are among them. Keys are dotted."""
        return {
            f"{name}.{key}": value
            for name, section in self
            if isinstance(section, Settings)
            for key, value in section.implied(_under(f"{name}.", changes)).items()
        }


def _under(prefix: str, changes: Mapping[str, object]) -> dict[str, object]:
    return {k.removeprefix(prefix): value for k, value in changes.items() if k.startswith(prefix)}


S = TypeVar("S", bound=Settings)


def changed(base: S, changes: Mapping[str, Any] | None, config: PathLike | None = None) -> S:
    """`base` with a config file's values and then `changes`. Keys are nested or dotted."""
    content = base.model_dump()
    known = list(flatten(content))
    given = flatten(_read_config(config)) | flatten(changes or {})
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


def parse_assignments(assignments: Iterable[str]) -> dict[str, Any]:
    """KEY=VALUE pairs. Values stay text for their setting to convert, except lists in brackets."""
    changes: dict[str, Any] = {}
    for assignment in assignments:
        key, equals, value = (part.strip() for part in assignment.partition("="))
        if not equals:
            raise CamosegError(f"--set {assignment} has no value. Write --set KEY=VALUE.")
        is_list = value.startswith("[") and value.endswith("]")
        changes[key] = value[1:-1].replace(",", " ").split() if is_list else value
    return changes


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
