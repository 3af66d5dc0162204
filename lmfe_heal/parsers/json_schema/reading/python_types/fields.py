"""Under which keys the fields of a model, dataclass or `TypedDict` are written."""

from collections.abc import Sequence
from typing import NamedTuple

from lmfe_heal.parsers.json_schema.reading.python_types.parts import Core, Json, both, nothing

Path = Sequence[str | int]


class Field(NamedTuple):
    name: str
    core: Core
    required: bool
    value: Json


def paths_of(name: str, field: Core, config: Core) -> list[Path]:
    """Where pydantic looks for a field, in its order."""
    alias = field.get("validation_alias")
    if alias is None or config.get("validate_by_alias") is False:
        return [[name]]
    paths = [[alias]] if isinstance(alias, str) else alias if isinstance(alias[0], list) else [alias]
    by_name = config.get("validate_by_name") or config.get("populate_by_name")
    return [*paths, [name]] if by_name and [name] not in paths else paths


def object_of(fields: list[Field], config: Core) -> Json:
    """A field goes under its first plain key, or under the key of its dump if pydantic reads that too."""
    properties: Json = {}
    required: dict[str, None] = {}
    conditions, unused = [], []

    def place(path: Path, value: Json, needed: bool) -> None:
        key = str(path[0])
        properties[key] = both(properties.get(key, {}), _nested(path[1:], value, needed))

    for name, core, needed, value in fields:
        paths = paths_of(name, core, config)
        chosen = [next((path for path in paths if len(path) == 1), paths[0])]
        dumped = [core.get("serialization_alias", name)]
        if dumped in paths and dumped not in chosen:
            chosen.append(dumped)
            present = [{"required": [path[0]]} for path in chosen]
            conditions.append({"oneOf": present} if needed else {"not": {"allOf": present}})
        elif needed:
            required[str(chosen[0][0])] = None
        for path in chosen:
            place(path, value, needed)
        unused += [(path, value) for path in paths if path not in chosen]
    # pydantic would also read these as the field, were they written as extra keys.
    for path, value in unused:
        if path[0] in properties:
            place(path, value, False)
        else:
            properties[str(path[0])] = nothing()
    written = {"type": "object", "properties": properties, "required": list(required)}
    return {**written, "allOf": conditions} if conditions else written


def _nested(path: Path, value: Json, needed: bool) -> Json:
    if not path:
        return value
    step, inner = path[0], _nested(path[1:], value, needed)
    if isinstance(step, str):
        return {"type": "object", "properties": {step: inner}, "required": [step] * needed}
    if step < 0:
        return {"type": "array", "prefixItems": [inner], "minItems": -step, "maxItems": -step}
    return {"type": "array", "prefixItems": [*[True] * step, inner], "minItems": (step + 1) * needed}
