"""Fill in a template. Whatever comes from the user is escaped."""

from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from camoseg.errors import CamosegError
from camoseg.storage.outputs import replacing

_GENERATOR_TAG = b'<meta name="generator" content="camoseg">'


def write_page(path: Path, template: str, **values: Any) -> None:
    environment = Environment(
        loader=PackageLoader("camoseg.report", "assets"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    with replacing(path) as partial:
        partial.write_text(environment.get_template(template).render(values), "utf-8", "replace")


def refuse_to_overwrite(path: Path) -> None:
    if path.exists():
        with path.open("rb") as file:
            if _GENERATOR_TAG not in file.read(300):
                raise CamosegError(f"{path} is not one of camoseg's reports. Choose a new name.")
