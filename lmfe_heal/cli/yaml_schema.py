"""A schema in YAML, as JSON text.

PyYAML builds values by YAML 1.1, in which `no` is false, `12:30` is 750 and `1e3` is a string. So it only
parses here. Plain words are read by YAML 1.2, as OpenAPI asks, and a key is always the text that was written.
"""

import json
import re

import yaml

from lmfe_heal.errors import UsageError
from lmfe_heal.parsers.limits import DEFAULT_LIMITS

_TAG = "tag:yaml.org,2002:"
_PLAIN_WORDS = {
    "null": re.compile(r"(~|null|Null|NULL|)\Z"),
    "bool": re.compile(r"(true|True|TRUE|false|False|FALSE)\Z"),
    # 010 is eight to YAML 1.1 and ten to 1.2, and most often a code. It stays text.
    "int": re.compile(r"([-+]?(0|[1-9][0-9]*)|0o[0-7]{1,99}|0x[0-9a-fA-F]{1,99})\Z"),
    "float": re.compile(r"[-+]?((\.[0-9]+|(0|[1-9][0-9]*)(\.[0-9]*)?)([eE][-+]?[0-9]+)?|\.(?i:inf|nan))\Z"),
    "merge": re.compile(r"<<\Z"),
}
_MOST_REPEATED = 200_000
"""How many more values than characters a text may have, through its aliases."""


class _Loader(yaml.BaseLoader):
    pass


for _name, _pattern in _PLAIN_WORDS.items():
    _Loader.add_implicit_resolver(_TAG + _name, _pattern, None)


def yaml_to_json(text: str, name: str) -> str:
    if len(text) > DEFAULT_LIMITS.max_schema_bytes:
        raise UsageError(f"{name} has over {DEFAULT_LIMITS.max_schema_bytes:,} bytes")
    try:
        documents = [node for node in yaml.compose_all(text, _Loader) if node.tag != _TAG + "null"]
        if len(documents) != 1:
            raise UsageError(f"{name} must hold one schema, and has {len(documents)} YAML documents")
        return _Writer(len(text) + _MOST_REPEATED).json(documents[0])
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        reason = ", ".join(filter(None, [error.context, error.problem]))
        raise UsageError(f"can't read line {line} of {name} as YAML: {reason}") from None
    except yaml.YAMLError as error:
        raise UsageError(f"can't read {name} as YAML: {error}") from None
    except RecursionError:
        raise UsageError(
            f"{name} is nested too deeply, or an alias stands inside its own anchor; use $ref"
        ) from None


class _Writer:
    def __init__(self, most_values: int) -> None:
        self._values_left, self._bytes_left = most_values, DEFAULT_LIMITS.max_schema_bytes

    def json(self, node: yaml.Node) -> str:
        self._count(node)
        kind = node.tag.removeprefix(_TAG)
        if isinstance(node, yaml.SequenceNode) and kind == "seq":
            return f"[{','.join(map(self.json, node.value))}]"
        if isinstance(node, yaml.MappingNode) and kind == "map":
            members = (f"{json.dumps(key)}:{self.json(value)}" for key, value in self._members(node).items())
            return f"{{{','.join(members)}}}"
        if isinstance(node, yaml.ScalarNode):
            if kind in ("str", "merge"):
                return json.dumps(node.value, ensure_ascii=False)
            if kind in _PLAIN_WORDS and _PLAIN_WORDS[kind].match(node.value):
                return "null" if kind == "null" else node.value.lower() if kind == "bool" else _number(node)
        raise _fault(node, f"JSON has no such value as this {node.tag.replace(_TAG, '!!')}")

    def _members(self, node: yaml.Node) -> dict[str, yaml.Node]:
        """With those that `<<` merges in, over which the mapping's own win."""
        if not isinstance(node, yaml.MappingNode):
            raise _fault(node, "<< takes a mapping, or a list of them")
        members: dict[str, yaml.Node] = {}
        own = set()
        for key, value in node.value:
            self._count(key)
            if not isinstance(key, yaml.ScalarNode):
                raise _fault(key, "a key must be text; put it in quotes")
            if key.tag == _TAG + "merge":
                for merged in value.value if isinstance(value, yaml.SequenceNode) else [value]:
                    self._count(merged)
                    for name, member in self._members(merged).items():
                        members.setdefault(name, member)
            elif key.value in own:
                raise _fault(key, f"the key {key.value!r} comes twice")
            else:
                own.add(key.value)
                members[key.value] = value
        return members

    def _count(self, node: yaml.Node) -> None:
        self._values_left -= 1
        self._bytes_left -= len(node.value) if isinstance(node, yaml.ScalarNode) else 0
        if min(self._values_left, self._bytes_left) < 0:
            raise _fault(node, "its aliases repeat too much; use $ref")


def _number(node: yaml.Node) -> str:
    """With the digits that were written."""
    text: str = node.value.lower().removeprefix("+")
    if text.endswith(("inf", "nan")):
        raise _fault(node, f"JSON has no number {node.value}")
    if text.startswith(("0o", "0x")):
        return str(int(text, 0))
    return re.sub(r"\.(?![0-9])", ".0", re.sub(r"(?<![0-9])\.", "0.", text))


def _fault(node: yaml.Node, problem: str) -> yaml.MarkedYAMLError:
    return yaml.MarkedYAMLError(problem=problem, problem_mark=node.start_mark)
