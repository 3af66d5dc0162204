"""The disk cache's folder: where it is, atomic writes, and its bound. Failing to write is never an error."""

from __future__ import annotations

import hashlib
import os
import re
import secrets
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import platformdirs

from lmfe_heal.errors import UsageError
from lmfe_heal.kernel import Buffer

DEFAULT_MAX_MEGABYTES = 512
MAX_FILES = 1024
ABANDONED_SECONDS = 60
"""A write takes milliseconds, so a partial file of this age is from a process that was killed."""

# The folder may be one that the user keeps other things in, so we only ever remove files named like this.
_OURS = re.compile(r"[0-9a-f]{40}\.(vocabulary|hub|partial)")


def is_enabled() -> bool:
    return os.environ.get("LMFE_HEAL_NO_CACHE", "").lower() in ("", "0", "false", "no")


@dataclass(frozen=True)
class CacheFolder:
    path: Path
    max_bytes: int

    @classmethod
    def from_environment(cls) -> CacheFolder:
        path = os.environ.get("LMFE_HEAL_CACHE_DIR") or platformdirs.user_cache_dir(
            "lmfe-heal", appauthor=False
        )
        megabytes = os.environ.get("LMFE_HEAL_CACHE_MAX_MB") or str(DEFAULT_MAX_MEGABYTES)
        if not megabytes.isdecimal():
            raise UsageError(f"LMFE_HEAL_CACHE_MAX_MB must be a whole number, not {megabytes!r}")
        return cls(Path(os.path.expanduser(path)), int(megabytes) * 10**6)

    def path_for(self, key: bytes, suffix: str) -> Path:
        return self.path / (hashlib.sha256(key).hexdigest()[:40] + suffix)

    def files(self) -> dict[Path, os.stat_result]:
        """Our files, the one used last first."""
        found = {}
        with suppress(OSError):
            for name in filter(_OURS.fullmatch, os.listdir(self.path)):
                with suppress(OSError):  # Another process has just removed it.
                    found[self.path / name] = (self.path / name).stat()
        return dict(sorted(found.items(), key=lambda item: -max(item[1].st_atime, item[1].st_mtime)))

    def write(self, path: Path, parts: Iterable[Buffer]) -> None:
        """Readers see the old file or the whole new one. A crash of the machine is left to the checksum."""
        mark = path.stem[:20]
        partial = self.path / f"{mark}{secrets.token_hex(10)}.partial"
        self._remove_partials(lambda _, age: age > ABANDONED_SECONDS)
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            with partial.open("xb") as file:
                file.writelines(parts)
            if partial.stat().st_size <= self.max_bytes:
                partial.replace(path)
                self._remove_partials(lambda other, _: other.name.startswith(mark))  # They are needless now.
                self._trim()
        except OSError:
            pass
        finally:
            with suppress(OSError):
                partial.unlink()

    def _remove_partials(self, is_unwanted: Callable[[Path, float], bool]) -> None:
        for path, status in self.files().items():
            if path.suffix == ".partial" and is_unwanted(path, time.time() - status.st_mtime):
                with suppress(OSError):
                    path.unlink()

    def _trim(self) -> None:
        total = 0
        for count, (path, status) in enumerate(self.files().items(), 1):
            total += status.st_size
            if total > self.max_bytes or count > MAX_FILES:
                with suppress(OSError):
                    path.unlink()
