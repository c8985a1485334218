"""The user's --classes: which classes are objects, and which are merged under one name."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TypeVar

from camoseg.errors import CamosegError
from camoseg.labels.drawing import SPECIAL_CLASSES
from camoseg.labels.sample import Sample
from camoseg.labels.shapes import Box, Click
from camoseg.labels.special_classes import class_of, standard_name
from camoseg.storage.problems import Problems

Classes = str | Iterable[str] | Mapping[str, Iterable[str]] | None
"""Such as "frog,toad" or "plant=crop+weed,soil", a list of those, or
{"plant": ["crop", "weed"]}."""

Prompt = TypeVar("Prompt", Box, Click)

_THE_REST = "*"
_PLUS = re.compile(r"\+(?=[^+])")  # a name may end in a plus, as CD4+ does


@dataclass(frozen=True)
class ClassChoice:
    names: Mapping[str, str] = field(default_factory=dict)  # the new name of each class listed
    rest: str | None = None  # the new name of all the others, if they are kept

    @classmethod
    def parse(cls, classes: Classes) -> "ClassChoice":
        names: dict[str, str] = {}
        for name, sources in _groups(classes):
            if sources != [name] and standard_name(name) in SPECIAL_CLASSES:
                raise CamosegError(
                    f"--classes cannot merge classes into {name!r}. To make them background, "
                    "list only the others."
                )
            for source in sources:
                if names.setdefault(source, name) != name:
                    raise CamosegError(
                        f"--classes puts {source!r} in both {names[source]!r} and {name!r}. "
                        "Choose one."
                    )
        rest = names.pop(_THE_REST, None)
        return cls(names, rest)

    @property
    def keep(self) -> frozenset[str] | None:
        """The names that are foreground, or None for all. Earlier outputs have the new names."""
        if self.rest is not None or not self.names:
            return None
        return frozenset([*self.names, *self.names.values()])

    def new_name(self, class_name: str) -> str:
        """The name of a class after merging."""
        if class_name in self.names:
            return self.names[class_name]
        return class_name if class_name in self.names.values() else self.rest or class_name

    def apply(self, sample: Sample) -> Sample:
        """Give the sample's classes their new names. Objects that touch stay separate."""
        merged = {name: new for name in sample.classes if (new := self.new_name(name)) != name}
        if not merged:
            return sample

        def renamed(prompts: Iterable[Prompt]) -> tuple[Prompt, ...]:
            return tuple(replace(p, label=merged.get(p.class_name or "", p.label)) for p in prompts)

        drawn = (class_of(merged.get(name, name)) for name in sample.drawn_classes)
        return replace(
            sample,
            boxes=renamed(sample.boxes),
            clicks=renamed(sample.clicks),
            drawn_classes=frozenset(filter(None, drawn)),
            merged=merged | {old: merged.get(new, new) for old, new in sample.merged.items()},
        )

    def order(self, declared: Iterable[str]) -> dict[str, int]:
        """Each new name's position: that of its first class in the label files' own lists."""
        return {name: n for n, name in enumerate(dict.fromkeys(map(self.new_name, declared)))}

    def check(self, known: Collection[str], file: Path, problems: Problems) -> None:
        """Report the listed classes that are not among the `known` names in the labels."""
        present = {class_of(name) or name for name in known}
        unknown = [old for old, new in self.names.items() if not {old, new} & present]
        if unknown:
            listed = ", ".join(sorted(present - SPECIAL_CLASSES.keys())) or "none; drop --classes"
            missing = ", ".join(map(repr, sorted(unknown)))
            problems.error(file, f"has no class {missing}. Its classes: {listed}.")


def _groups(classes: Classes) -> Iterator[tuple[str, list[str]]]:
    """Each new name, with the classes that take it."""
    if isinstance(classes, Mapping):
        for name, sources in classes.items():
            yield name, [sources] if isinstance(sources, str) else list(map(str, sources))
        return
    for text in [classes] if isinstance(classes, str) else classes or []:
        for item in str(text).split(","):
            name, equals, joined = (part.strip() for part in item.partition("="))
            sources = [source.strip() for source in _PLUS.split(joined)] if equals else [name]
            if (equals and not (name and all(sources))) or name == _THE_REST:
                raise CamosegError(
                    f"--classes has {item!r}. To merge classes, write plant=crop+weed, "
                    "or plant=* for all of them."
                )
            yield name, sources
