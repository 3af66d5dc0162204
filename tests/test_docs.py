"""The manual is true: its Python runs, its commands print what it shows, and its links resolve."""

import contextlib
import os
import re
import shlex
from pathlib import Path

import pytest
import typer.main

from integrations.exllamav2 import harness
from lmfe_heal.cli import main
from lmfe_heal.cli.app import app

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("**/*.md"))]
RUN_WITH_THEIR_ENGINES = {"exllamav3.md", "llama-cpp.md", "servers.md", "sglang.md", "vllm.md"}
START = ROOT / "docs" / "start.md"


def blocks(page, language):
    """Each fenced block's first line number and text."""
    text = page.read_text(encoding="utf-8")
    for found in re.finditer(rf"^```(?:{language})\n(.*?)^```$", text, re.M | re.S):
        yield text.count("\n", 0, found.start(1)), found[1]


def examples(page):
    """A page's Python blocks, after the start page's first if it says that it continues from there."""
    if "continue from [Start here]" in " ".join(page.read_text(encoding="utf-8").split()):
        yield START, *next(blocks(START, "python"))
    for line, code in blocks(page, "python"):
        yield page, line, code


def commands(page):
    """The words of each command line, and the output shown below it, if any."""
    for _, block in blocks(page, "sh|bash|console"):
        for line, shown in re.findall(r"^(\$ .*)\n((?:(?!\$ ).*\n)*)", block, re.M) or [
            (line, "") for line in block.replace("\\\n", "").splitlines()
        ]:
            if words := shlex.split(line.removeprefix("$ "), comments=True):
                yield words, shown


def each(pages):
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.name)


@each([page for page in PAGES if any(blocks(page, "python")) and page.name not in RUN_WITH_THEIR_ENGINES])
def test_python_blocks_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "__main__"}
    with contextlib.ExitStack() as stack:
        for source, line, code in examples(page):
            if re.search(r"^(from|import) \S*exllamav2", code, re.M):
                if problem := harness.obstacle():
                    pytest.skip(problem)
                stack.enter_context(harness.on_cpu())
            exec(compile("\n" * line + code, source, "exec", dont_inherit=True), namespace)


@each([page for page in PAGES if any(commands(page))])
def test_commands_are_as_shown(page, capsys):
    for (program, *arguments), shown in commands(page):
        if program.startswith(("scripts/", "integrations/")):
            assert os.access(ROOT / program, os.X_OK)
        elif Path(program).name == "lmfe-heal":
            assert_parses(typer.main.get_command(app), arguments)
            # Timings and the cache's contents differ from run to run.
            if shown and arguments[0] in ("generate", "heal"):
                assert (main(arguments), capsys.readouterr().out) == (0, shown)


def assert_parses(command, arguments):
    while arguments and not arguments[0].startswith("-") and hasattr(command, "commands"):
        command, arguments = command.commands[arguments[0]], arguments[1:]
    known = {name for option in command.params for name in (*option.opts, *option.secondary_opts)}
    assert {word.partition("=")[0] for word in arguments if word.startswith("--")} <= {*known, "--help"}


def prose(page):
    return re.sub(r"^```.*?^```$", "", page.read_text(encoding="utf-8"), flags=re.M | re.S)


def links(page):
    """The file and the anchor, perhaps empty, of each relative link."""
    for target in re.findall(r"\]\((?!\w+:)([^)\s]+)", re.sub(r"`[^`\n]*`", "", prose(page))):
        name, _, anchor = target.partition("#")
        yield (page.parent / name if name else page).resolve(), anchor


def anchors(page):
    """As GitHub makes them: a heading in lower case, with no punctuation and with hyphens for spaces."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.M)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@each(PAGES)
def test_links_and_anchors_resolve(page):
    broken = [
        (file, anchor)
        for file, anchor in links(page)
        if not file.exists() or (anchor and anchor not in anchors(file))
    ]
    assert broken == []


def test_the_readme_links_to_every_page():
    readme, *manual = PAGES
    assert {page.resolve() for page in manual} <= {file for file, _ in links(readme)}
