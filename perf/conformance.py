"""The official JSON Schema test suite and a file of hard cases, replayed through our masks."""

from __future__ import annotations

import json
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import lmfe_heal
from lmfe_heal.cli.timing.engines import LmfeHeal
from perf import llama3, results
from perf.replay import OUTCOMES, PASS, REFUSED, Case, Instance, Replayer, replay_all
from perf.tables import markdown

DIALECTS = {
    "draft4": "http://json-schema.org/draft-04/schema#",
    "draft6": "http://json-schema.org/draft-06/schema#",
    "draft7": "http://json-schema.org/draft-07/schema#",
    "draft2019-09": "https://json-schema.org/draft/2019-09/schema",
    "draft2020-12": "https://json-schema.org/draft/2020-12/schema",
}
# The name under which the suite refers to its `remotes` folder. Nothing is fetched.
REMOTES = "http://localhost:1234/"


class Group(NamedTuple):
    name: str
    """The section, a colon, and the rest."""
    build: Callable[[], Any]
    texts: list[tuple[bool, str]]


class AnyParser(LmfeHeal):
    """Takes a function that builds the parser in place of a schema."""

    def compile(self, schema: Any) -> Any:
        return schema()


def suite_groups(suite: Path) -> Iterator[Group]:
    registry = {
        REMOTES + path.relative_to(suite / "remotes").as_posix(): json.loads(path.read_bytes())
        for path in sorted(suite.glob("remotes/**/*.json"))
    }
    for draft, dialect in DIALECTS.items():
        for path in sorted(suite.glob(f"tests/{draft}/**/*.json")):
            section = path.parent.relative_to(suite / "tests").as_posix()
            # The required format.json tests that formats are annotations. The optional files test each one.
            options = {
                "undeclared_keys": True,
                "registry": registry,
                "check_formats": path.name != "format.json",
            }
            for group in json.loads(path.read_bytes()):
                schema = group["schema"]
                if isinstance(schema, dict):
                    schema = {"$schema": dialect, **schema}
                yield Group(
                    f"{section}: {path.stem}: {group['description']}",
                    partial(lmfe_heal.JsonSchemaParser, schema, **options),
                    [
                        (test["valid"], json.dumps(test["data"], ensure_ascii=False))
                        for test in group["tests"]
                    ],
                )


def hard_groups(path: Path) -> Iterator[Group]:
    for case in json.loads(path.read_bytes()):
        if "regex" in case:
            build = partial(lmfe_heal.RegexParser, case["regex"])
        else:
            build = partial(lmfe_heal.JsonSchemaParser, case["schema"], undeclared_keys=True)
        texts = [(True, text) for text in case["accept"]] + [(False, text) for text in case["reject"]]
        yield Group(f"hard cases: {case['id']}", build, texts)


def run(groups: list[Group], vocabularies: Path, folder: Path, *, timeout: float) -> None:
    table, encoding = llama3.load(vocabularies)
    cases = [
        Case(name, build, [Instance(valid, encoding.encode_ordinary(text)) for valid, text in texts])
        for name, build, texts in groups
    ]
    replays = replay_all(partial(Replayer, AnyParser, table), cases, timeout=timeout)
    records = []
    for group, replay in zip(groups, replays, strict=True):
        rightly_refused = replay.outcome == REFUSED and not any(valid for valid, _ in group.texts)
        outcome = PASS if rightly_refused else replay.outcome
        records.append({"name": group.name, "outcome": outcome, "detail": replay.detail})
    results.save(folder / "conformance.jsonl", {"timeout": timeout}, records)


def report(run: results.Run) -> str:
    sections: dict[str, Counter[str]] = defaultdict(Counter)
    for record in run.records:
        sections[record["name"].partition(":")[0]][record["outcome"]] += 1
    rows = [
        [section, f"{counts[PASS] / counts.total():.1%}", *(counts[outcome] for outcome in OUTCOMES)]
        for section, counts in sorted(sections.items())
    ]
    return markdown(["groups", "passed", *OUTCOMES], rows)
