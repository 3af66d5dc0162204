"""Where in a schema something is wrong. The place is only worked out once there is a fault."""

from typing import Any


class Fault(Exception):
    """Becomes a `SchemaError`. The reader fills in the keyword and the subschema where they are missing."""

    def __init__(self, reason: str, keyword: str | None = None, schema: Any = None) -> None:
        self.reason = reason
        self.keyword = keyword
        self.schema = schema
        self.found: Any = self
        """The value at fault, which may be a member of the keyword's value."""
        self.member: str | int | None = None

    def place(self, schema: dict[str, Any], keyword: str, value: Any) -> None:
        self.schema, self.keyword = schema, keyword
        if isinstance(value, dict | list | tuple):
            members = value.items() if isinstance(value, dict) else enumerate(value)
            self.member = next((key for key, member in members if member is self.found), None)


def escape(segment: object) -> str:
    return str(segment).replace("~", "~0").replace("/", "~1")


def pointer_to(document: Any, identity: int) -> str | None:
    """The JSON pointer of the part of `document` that has this `id`."""
    pending: list[tuple[Any, Any]] = [(document, None)]
    seen = set()
    while pending:
        part, path = pending.pop()
        if id(part) == identity:
            segments = []
            while path is not None:
                path, segment = path
                segments.append(f"/{escape(segment)}")
            return "".join(reversed(segments))
        if isinstance(part, dict | list | tuple) and id(part) not in seen:
            seen.add(id(part))
            members = part.items() if isinstance(part, dict) else enumerate(part)
            pending += [(member, (path, key)) for key, member in members]
    return None
