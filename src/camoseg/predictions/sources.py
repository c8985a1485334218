"""Name the sources of a `predict` folder that is used more than once.

A name, once given, belongs to its photo for good: masks, tables and reviews all refer to it. So a
later source never takes a name that is in use, and never changes the name of another.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath

from camoseg.dataset.listing import Found
from camoseg.storage.paths import distinct, fold, output_names, root_of, with_ending
from camoseg.storage.prediction_log import FileVersion, PredictionLog


@dataclass(frozen=True)
class Sources:
    listed: list[Found]  # by this command
    earlier: list[Found]  # only by an earlier command, and kept for their results

    def all(self) -> list[Found]:
        return sorted(self.listed + self.earlier, key=lambda source: source.path)


def name_sources(found: Sequence[Found], known: Mapping[str, Path], log: PredictionLog) -> Sources:
    """`known` has the path of each name that earlier commands gave."""
    if not known:
        return Sources(list(found), [])
    paths = {item.path for item in found}
    names = {path: name for name, path in known.items() if path in paths}
    unlisted = {
        name: path
        for name, path in known.items()
        if path not in paths and any("error" not in result for result in log.results(name))
    }
    for path, name in _moved([i.path for i in found if i.path not in names], unlisted, log).items():
        names[path] = name
        del unlisted[name]
    named = {name: path for path, name in names.items()} | unlisted
    names |= _new_names([item for item in found if item.path not in names], named)
    return Sources(
        [replace(item, name=names[item.path]) for item in found],
        [Found(path, name) for name, path in unlisted.items()],
    )


def _moved(
    new: Sequence[Path], unlisted: Mapping[str, Path], log: PredictionLog
) -> dict[Path, str]:
    """The names of the new paths that have the file name and content of an unlisted source."""
    candidates: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for name, path in unlisted.items():
        if entry := log.entry(name):
            candidates[path.name][entry.version.content].append(name)
    moved = {}
    for path in (path for path in new if path.name in candidates):
        try:
            version = FileVersion.of(path)
        except OSError:
            continue
        by_content = candidates[path.name]
        if names := by_content[version.content] or by_content[FileVersion(version.stamp).content]:
            moved[path] = names.pop(0)
    return moved


def _new_names(new: Sequence[Found], named: Mapping[str, Path]) -> dict[Path, str]:
    files = {with_ending(name, path) for name, path in named.items()}
    taken = list(named)
    names: dict[Path, str] = {}
    for root, relative in _group_by_root(new, named).items():
        wanted = list(relative.values())
        if not files.isdisjoint(wanted):  # as with a second card from the same camera
            folders = {fold(file.partition("/")[0]) for file in files}
            folder = distinct([*folders, root.name or "more"])[-1]
            wanted = [f"{folder}/{file}" for file in wanted]
        in_use = set(map(fold, taken))
        pairs = zip(output_names(wanted), wanted, strict=True)
        taken = distinct(
            [*taken, *(file if fold(stem) in in_use else stem for stem, file in pairs)]
        )
        names |= zip(relative, taken[-len(wanted) :], strict=True)
        files.update(wanted)
    return names


def _group_by_root(new: Sequence[Found], named: Mapping[str, Path]) -> dict[Path, dict[Path, str]]:
    """Each new path's place in the outputs, with its ending, by the folder that it is relative to.

    A file under a folder that has outputs already goes beside those outputs.
    """
    places: dict[Path, PurePosixPath] = {}
    for name, path in named.items():
        for folder, place in zip(path.parents, PurePosixPath(name).parents, strict=False):
            places.setdefault(folder, place)
    groups: dict[Path, dict[Path, str]] = defaultdict(dict)
    for item in new:
        if home := next((folder for folder in item.path.parents if folder in places), None):
            file = places[home] / item.path.relative_to(home).as_posix()
        else:
            file = PurePosixPath(with_ending(item.name, item.path))
        groups[root_of(str(file), item.path)][item.path] = str(file)
    return groups
