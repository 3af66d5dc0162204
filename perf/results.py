"""Keeps each run as JSON lines: first how and where it was made, then its records."""

from __future__ import annotations

import json
import os
import platform
from collections.abc import Iterable
from datetime import date
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

from lmfe_heal import kernel
from lmfe_heal.cli.timing.engines import ENGINES, OURS, installed_engines


class Run(NamedTuple):
    settings: dict[str, Any]
    records: list[dict[str, Any]]


def save(path: Path, settings: dict[str, Any], records: Iterable[dict[str, Any]]) -> None:
    """Only a finished run replaces the one before it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    unfinished = path.with_suffix(".unfinished")
    with unfinished.open("w", encoding="utf-8") as file:
        print(json.dumps({**settings, "environment": _environment()}), file=file)
        for record in records:
            print(json.dumps(record), file=file, flush=True)
    unfinished.replace(path)


def load(path: Path) -> Run:
    with path.open(encoding="utf-8") as file:
        return Run(json.loads(next(file)), [json.loads(line) for line in file])


def _environment() -> dict[str, Any]:
    distributions = dict.fromkeys(ENGINES[name].distribution for name in installed_engines() if name != OURS)
    return {
        "date": date.today().isoformat(),
        "machine": f"{_processor()}, {os.cpu_count()} cores, {platform.system()}",
        "python": platform.python_version(),
        "kernel": "C" if kernel.IS_NATIVE else "Python",
        "peers": ", ".join(f"{name} {version(name)}" for name in distributions),
    }


def _processor() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    lines = cpuinfo.read_text().splitlines() if cpuinfo.exists() else []
    models = [line.partition(":")[2].strip() for line in lines if line.startswith("model name")]
    return models[0] if models else platform.processor() or platform.machine()
