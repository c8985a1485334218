"""Treat each page of a TIFF stack as an image, and pair labels with pages."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path, PurePosixPath

from camoseg.dataset.listing import Found, find_images
from camoseg.dataset.matching import Matcher
from camoseg.imaging.stacks import page_path, split_page, stack_pages
from camoseg.labels.formats.entry import Entry
from camoseg.progress import counted
from camoseg.storage.paths import fold, with_ending
from camoseg.storage.problems import Problems


def with_pages(found: Iterable[Found]) -> Iterator[Found]:
    """Replace each stack with its pages, which are named as a video's frames are."""
    for item in found:
        if not (pages := stack_pages(item.path)):
            yield item
        for page in pages:
            yield replace(item, path=page, name=f"{with_ending(item.name, item.path)}/{page.stem}")


def named_images(paths: Sequence[Path], *, with_tests: bool = True) -> dict[Path, str]:
    """Each image or page among the paths, with the name that an index would give it."""
    found = find_images(paths, problems := Problems())
    problems.stop_on_error()
    pages = with_pages(item for item in found if with_tests or item.split != "test")
    return {item.path: with_ending(item.name, item.path) for item in pages}


class PageMatcher:
    """A `Matcher` for images among which are pages. It finds a label's stack, then its page.

    A stack of masks labels the pages in order. Any other label names a page by its path, such as
    `dive.tif/000002.png`.
    """

    def __init__(self, images: Iterable[Path], blanks: Iterable[Found] = ()) -> None:
        self._pages: dict[Path, dict[int, Path]] = defaultdict(dict)
        files: dict[Path, None] = {}
        for image in images:
            file, page = split_page(image)
            files[file] = None
            if page is not None:
                self._pages[file][page] = image
        self._stack_names = {fold(stack.name) for stack in self._pages}
        self._matcher = Matcher(list(files), blanks)

    def match(
        self, entries: Sequence[Entry], problems: Problems
    ) -> tuple[dict[Path, list[Entry]], list[Entry]]:
        """The entries by image, and the entries that have no image."""
        whole: list[Entry] = []
        groups: dict[tuple[Path, PurePosixPath], list[tuple[int, Entry]]] = defaultdict(list)
        for entry in entries:
            stack, page = split_page(PurePosixPath(entry.image.replace("\\", "/")))
            if page is not None and fold(stack.name) in self._stack_names:
                file = entry.file.parent if entry.named_after_image else entry.file
                groups[file, stack].append((page, entry))
            else:
                whole.append(entry)
        # One entry stands in for all the entries that name pages of one stack.
        stand_ins = [
            Entry(file, f"{stack}.png", named_after_image=True)  # as if it were dive.tif.png
            if pages[0][1].named_after_image
            else Entry(file, str(stack))
            for (file, stack), pages in groups.items()
        ]
        members = dict(zip(map(id, stand_ins), groups.values(), strict=True))
        by_file, missed = self._matcher.match(whole + stand_ins, problems)

        matched: dict[Path, list[Entry]] = defaultdict(list)
        unmatched = [its for entry in missed for _, its in members.get(id(entry), [(0, entry)])]
        for file, file_entries in by_file.items():
            images = self._pages.get(file, {0: file})
            for entry in file_entries:
                for page, its in members.get(id(entry)) or _by_page(entry, file, images, problems):
                    (matched[images[page]] if page in images else unmatched).append(its)
        return matched, unmatched


def _by_page(
    entry: Entry, file: Path, pages: dict[int, Path], problems: Problems
) -> list[tuple[int, Entry]]:
    """Split a label of the whole of `file` into an entry for each page that it labels."""
    masks = stack_pages(entry.file) if entry.is_mask_file else []
    if not masks:
        if len(pages) > 1:
            problems.warn(
                entry.file,
                f"labels only the first of the {len(pages):,} pages of {file}. To label the other "
                f"pages, give a stack of masks, or name a page as {page_path(Path(file.name), 1)}.",
            )
        return [(0, entry)]
    if len(masks) != len(pages):
        problems.error(
            entry.file,
            f"has {len(masks):,} pages but {file} has {counted(len(pages), 'page')}. "
            "Give one page of masks for each page of the image.",
        )
        return []
    return [
        (page, replace(entry, file=mask, image=f"{entry.image}/{mask.name}"))
        for page, mask in enumerate(masks)
    ]
