"""The public names, signatures and flags are those in public_api.txt, where a line may only be extended.

After adding to the API, record it with `python -m tests.test_public_api`. The source is read and not
imported, so no engine need be installed.
"""

import subprocess
import sys
from pathlib import Path

import griffe
import typer.main

from lmfe_heal.cli.app import app

RECORD = Path(__file__).with_name("public_api.txt")
ENGINES = ("exllamav2", "exllamav3", "llamacpp", "transformers", "vllm")
MODULES = (
    *(f"integrations.{engine}" for engine in ENGINES),
    *("analyzer", "characterlevelparser", "exceptions", "jsonschemaparser", "regexparser"),
    *("tokenenforcer", "tokenlist", "drop_in.consts"),
)
RETURNED_BY_WRAP = ("generation.wrapper.Wrapper", "generation.wrapper.AsyncWrapper")
STARS = {griffe.ParameterKind.var_positional: "*", griffe.ParameterKind.var_keyword: "**"}


def signature(function):
    parts = []
    for parameter in function.parameters:
        if parameter.kind is griffe.ParameterKind.keyword_only and not any(p[0] == "*" for p in parts):
            parts.append("*")
        default = "" if parameter.default is None or parameter.kind in STARS else f"={parameter.default}"
        parts.append(f"{STARS.get(parameter.kind, '')}{parameter.name}{default}")
    return f"({', '.join([part for part in parts if part not in ('self', 'cls')])})"


def describe(name, thing, seen):
    thing = thing.final_target if thing.is_alias else thing
    if thing.is_function and not any("property" in str(each.value) for each in thing.decorators):
        yield name + signature(thing)
    elif not thing.is_class:
        yield name
    elif seen.setdefault(thing.path, name) != name:
        yield f"{name} is {seen[thing.path]}"
    else:
        members = thing.all_members
        yield name + (signature(members["__init__"]) if "__init__" in members else "")
        for member in sorted(members):
            if not member.startswith("_") or member == "__call__":
                yield from describe(f"{name}.{member}", members[member], seen)


def flags(name, command):
    words = [word for each in command.params for word in (*each.opts, *each.secondary_opts)]
    yield " ".join([name, *words])
    for subcommand in sorted(getattr(command, "commands", ())):
        yield from flags(f"{name} {subcommand}", command.commands[subcommand])


def public_api():
    package, seen = griffe.load("lmfe_heal", search_paths=[RECORD.parents[1]], allow_inspection=False), {}
    for module in (package, *[package[name] for name in MODULES]):
        for name in sorted(map(str, module.exports or [name for name in module.members if name.isupper()])):
            yield from describe(f"{module.path}.{name}", module[name], seen)
    for name in RETURNED_BY_WRAP:
        yield from describe(f"lmfe_heal.{name}", package[name], seen)
    yield from flags("lmfe-heal", typer.main.get_command(app))


def test_the_public_api_is_as_recorded():
    assert list(public_api()) == RECORD.read_text(encoding="utf-8").splitlines()


def test_importing_the_package_imports_neither_torch_nor_an_engine():
    heavy = "{'torch', 'transformers', 'exllamav2', 'exllamav3', 'llama_cpp', 'vllm'}"
    program = f"import sys, lmfe_heal; print(sorted({heavy} & sys.modules.keys()))"
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "[]"


if __name__ == "__main__":
    RECORD.write_text("".join(f"{line}\n" for line in public_api()), encoding="utf-8")
