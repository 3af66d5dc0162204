"""One source gives the same results under lm-format-enforcer and under us."""

import re
from importlib import import_module
from inspect import Parameter, signature
from pathlib import Path

import pytest

SOURCE = Path(__file__).with_name("programs.py").read_text(encoding="utf-8")


def run(library, program):
    namespace = {"__name__": "program"}
    exec(SOURCE.replace("lmformatenforcer", library), namespace)
    return namespace[program]()


@pytest.mark.parametrize("program", re.findall(r"^def (program_\w+)", SOURCE, re.M))
def test_the_results_are_the_same(program):
    assert run("lmfe_heal", program) == run("lmformatenforcer", program)


def test_the_variables_fill_a_config_alike(monkeypatch):
    monkeypatch.setenv("LMFE_MAX_CONSECUTIVE_WHITESPACES", "1")
    monkeypatch.setenv("LMFE_STRICT_JSON_FIELD_ORDER", " True")
    monkeypatch.setenv("LMFE_MAX_JSON_ARRAY_LENGTH", "2")
    for program in ("program_names", "program_json_documents"):
        assert run("lmfe_heal", program) == run("lmformatenforcer", program)


@pytest.mark.parametrize("name", import_module("lmformatenforcer").__all__)
def test_each_export_has_its_module_its_methods_and_its_keywords(name):
    theirs = getattr(import_module("lmformatenforcer"), name)
    ours = getattr(import_module(theirs.__module__.replace("lmformatenforcer", "lmfe_heal")), name)
    assert ours is getattr(import_module("lmfe_heal"), name)
    for method, function in vars(theirs).items():
        if (
            callable(function)
            and re.fullmatch("[a-z_]+", method)
            and not re.match("_[a-z]|__annotate", method)
        ):
            internal = {"self", "existing_stack", "num_consecutive_whitespaces", "current_state"}
            taken = signature(getattr(ours, method)).parameters
            by_keyword = {key for key, each in taken.items() if each.kind != Parameter.POSITIONAL_ONLY}
            assert signature(function).parameters.keys() - internal <= by_keyword
