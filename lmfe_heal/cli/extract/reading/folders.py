"""Reads a folder, in which each text file is a record."""

import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from lmfe_heal.cli.extract.reading.records import LARGEST_VALUE, Record, listed, with_nearest
from lmfe_heal.cli.inputs import decode
from lmfe_heal.errors import UsageError

_FIELDS = ("text", "path", "name")
_MADE_BY_THE_SYSTEM = ("desktop.ini", "thumbs.db", "__macosx")


def files_in(folder: Path) -> Iterator[Path]:
    """By name, with the subfolders' files. Hidden ones, and links to folders, are left out."""
    for name in sorted(os.listdir(folder)):
        path = folder / name
        if name.startswith(".") or name.lower() in _MADE_BY_THE_SYSTEM:
            continue
        if not path.is_dir():
            yield path
        elif not path.is_symlink():
            yield from files_in(path)


def read_folder(folder: Path, names: Sequence[str], is_output: Callable[[Path], bool]) -> Iterator[Record]:
    if missing := [with_nearest(name, _FIELDS) for name in names if name not in _FIELDS]:
        raise UsageError(f"there is no field {missing[0]}; a file in a folder has {listed(_FIELDS)}")
    for path in files_in(folder):
        if not is_output(path):
            values = {"path": path.relative_to(folder).as_posix(), "name": path.name}
            try:
                yield Record(1, {"text": _text_of(path), **values})
            except OSError as error:
                yield Record(1, values, f"can't be read: {error.strerror}")
            except UsageError as error:
                yield Record(1, values, f"can't be read: {error}")


def _text_of(path: Path) -> str:
    if not path.is_file():
        raise UsageError("it is not a plain file")
    if path.stat().st_size > LARGEST_VALUE:
        raise UsageError(f"it has over {LARGEST_VALUE:,} bytes")
    text = decode(path.read_bytes(), "the file")
    if "\0" in text:
        raise UsageError("it is not text")
    return text.rstrip()  # The last newline is the editor's.
