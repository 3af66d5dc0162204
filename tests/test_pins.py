"""The constraints files hold only versions, and keep up with pyproject.toml. `scripts/pin` writes them."""

import sys
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

ROOT = Path(__file__).parent.parent
SETTINGS = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))
EXTRAS = SETTINGS["project"]["optional-dependencies"]
VLLM = "integrations/vllm/constraints.txt"


def pins(file):
    lines = (ROOT / file).read_text("utf-8").splitlines()
    return [Requirement(line) for line in lines if not line.startswith("#")]


def needs(extras):
    lines = [*SETTINGS["build-system"]["requires"], *SETTINGS["project"]["dependencies"]]
    lines += [line for extra in extras for line in EXTRAS[extra]]
    return [need for need in map(Requirement, lines) if need.name != "lmfe-heal"]


@pytest.mark.parametrize("file", ["constraints.txt", VLLM])
def test_a_pin_is_a_public_version_and_no_address(file):
    assert "/" not in (ROOT / file).read_text("utf-8").replace("scripts/pin", "")
    for pin in pins(file):
        [specifier] = pin.specifier
        assert specifier.operator == "==" and not {"+", "*"} & set(specifier.version), pin


@pytest.mark.parametrize(
    ("file", "python", "extras"),
    [("constraints.txt", f"3.{minor}", sorted(EXTRAS.keys() - {"sglang", "vllm"})) for minor in range(10, 15)]
    + [(VLLM, f"3.{minor}", ["vllm", "vllm-client"]) for minor in range(11, 15)],
)
def test_every_requirement_has_one_pin_within_its_range(file, python, extras):
    machine = {"python_version": python, "python_full_version": f"{python}.11", "sys_platform": "linux"}
    machine["platform_machine"] = "x86_64"

    def applying(requirements):
        return [one for one in requirements if one.marker is None or one.marker.evaluate(machine)]

    pinned = [(pin.name, next(iter(pin.specifier)).version) for pin in applying(pins(file))]
    for need in applying(needs(extras)):
        found = [version for name, version in pinned if name == canonicalize_name(need.name)]
        assert len(found) == 1 and found[0] in need.specifier, f"{need} has the pins {found}: run scripts/pin"
