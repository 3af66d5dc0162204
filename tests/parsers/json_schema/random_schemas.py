"""Random schemas and values over a tiny alphabet, so that keywords collide often."""

KEYS = ["a", "b", "c", "ab", "é"]
STRINGS = ["", "a", "b", "c", "ab", "ba", "abc", "é", 'a"', "1"]
NUMBERS = [0, 1, 2, 3, -1, 6, 10, 0.5, 1.5, 2.0, -2.5]
PATTERNS = ["^a", "b$", "^[ab]$", "^[ab]{1,2}$", "a", "^(a|b.*)$", "^[^a]*$", "^(?!ab)"]
TYPES = ["null", "boolean", "string", "number", "integer", "array", "object"]


def random_value(chance, depth=2):
    kind = chance.randrange(7 if depth else 4)
    if kind < 4:
        return chance.choice([[None, True, False], STRINGS, NUMBERS, NUMBERS][kind])
    if kind == 4:
        return [random_value(chance, depth - 1) for _ in range(chance.randint(0, 3))]
    return {key: random_value(chance, depth - 1) for key in chance.sample(KEYS, chance.randint(0, 3))}


def random_schema(chance):
    """A schema for a value of any kind. It may be recursive."""
    kind = chance.choice(["object", "object", "array", "string", "number"])
    schema = _schema(chance, 3, kind, False)
    return {**schema, "type": kind} if isinstance(schema, dict) and chance.random() < 0.7 else schema


def _schema(chance, depth, kind, inside):
    if chance.random() < 0.06:
        return chance.choice([True, False, {"$ref": "#"} if inside else True])

    def member():
        return _schema(chance, depth - 1, chance.choice([*KINDS, "string", "number"]), True)

    def same():
        return _schema(chance, depth - 1, kind, inside)

    def some(items, most=2):
        return chance.sample(items, chance.randint(1, most))

    def small():
        return chance.randint(0, 3)

    flat = {
        "type": lambda: chance.choice([kind, kind, chance.choice(TYPES), some(TYPES, 3)]),
        "enum": lambda: [random_value(chance, chance.choice([0, 0, 2])) for _ in range(chance.randint(2, 6))],
    }
    flat |= {
        "string": {"minLength": small, "maxLength": small, "pattern": lambda: chance.choice(PATTERNS)},
        "number": {
            **dict.fromkeys(BOUNDS, lambda: chance.choice(NUMBERS)),
            "multipleOf": lambda: chance.choice([1, 2, 3, 0.5, 1.5]),
            "const": lambda: chance.choice(NUMBERS),
        },
        "array": {"minItems": small, "maxItems": small, "uniqueItems": lambda: True, "maxContains": small},
        "object": {
            "required": lambda: some(KEYS),
            "minProperties": small,
            "maxProperties": small,
            "dependentRequired": lambda: {key: some(KEYS) for key in some(KEYS)},
        },
    }[kind]
    nested = {
        name: lambda: [same() for _ in range(chance.randint(2, 3))] for name in ("allOf", "anyOf", "oneOf")
    }
    nested |= {"not": same, "if": same}
    if kind == "array":
        nested |= dict.fromkeys(["items", "contains", "unevaluatedItems"], member)
        nested["prefixItems"] = lambda: [member() for _ in range(chance.randint(1, 2))]
    elif kind == "object":
        nested |= dict.fromkeys(["additionalProperties", "unevaluatedProperties"], member)
        nested["patternProperties"] = lambda: {pattern: member() for pattern in some(PATTERNS)}
        nested["propertyNames"] = lambda: _schema(chance, 1, "string", False)
        nested["dependentSchemas"] = lambda: {chance.choice(KEYS): same()}
    makers = flat | nested if depth > 0 else flat
    schema = {name: makers[name]() for name in some(sorted(makers), 3)}
    if depth > 0 and kind == "object" and chance.random() < 0.5:
        schema["properties"] = {key: member() for key in some(KEYS, 3)}
    if "if" in schema:
        schema |= {name: same() for name in some(["then", "else"])}
    if "contains" in schema and chance.random() < 0.4:
        schema["minContains"] = small()
    return schema


KINDS = ["string", "number", "array", "object"]
BOUNDS = ["minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"]
