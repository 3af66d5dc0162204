"""Outputs under every kind of parser, whose masks must come out the same whatever else goes on."""

import json
import random
import sys
import zlib
from functools import cache

from pydantic import BaseModel, Field
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers

from lmfe_heal import (
    FreeTextParser,
    JsonSchemaParser,
    Matcher,
    RegexParser,
    RepeatParser,
    SequenceParser,
    SpecialToken,
    StringParser,
    ThinkingParser,
    ToolCallParser,
    UnionParser,
    Vocabulary,
    heal,
)
from tests.support.caches import empty_all


class Person(BaseModel):
    name: str = Field(max_length=6)
    born: int = Field(ge=1800, le=2100)
    friends: list["Person"] = Field([], max_length=2)


LOGIC = {
    "type": "object",
    "properties": {
        "name": {"type": "string", "pattern": "^[A-Z][a-z]{1,4}$", "not": {"enum": ["Al", "Bo"]}},
        "size": {"oneOf": [{"multipleOf": 0.5, "maximum": 9}, {"type": "integer", "minimum": 5}]},
        "tags": {"type": "array", "items": {"enum": ["a", "ab", 1]}, "uniqueItems": True, "minItems": 2},
        "day": {"type": "string", "format": "date"},
    },
    "patternProperties": {"^x[0-9]$": {"type": "boolean"}},
    "additionalProperties": False,
    "required": ["name", "size", "tags"],
    "anyOf": [{"required": ["day"]}, {"minProperties": 5}],
}
TOOL = {"name": "greet", "parameters": {"type": "object", "properties": {"name": {"enum": ["Ada", "Al"]}}}}

PARSERS = {
    "model": lambda: JsonSchemaParser(Person),
    "logic": lambda: JsonSchemaParser(LOGIC),
    "any": lambda: JsonSchemaParser(None),
    "regex": lambda: RegexParser(r"(?!Ad\b)(?:[A-Zé][a-z]{1,5}, ){2,4}\d{4}"),
    "combined": lambda: SequenceParser(
        [
            FreeTextParser(":", max_tokens=3),
            RepeatParser(
                UnionParser([RegexParser("[a-c]+"), StringParser("name"), JsonSchemaParser(int)]),
                min_count=2,
                max_count=3,
                separator=", ",
            ),
            SpecialToken("</think>"),
        ]
    ),
    "thinking": lambda: ThinkingParser(Person, max_reasoning_tokens=4),
    "tools": lambda: ToolCallParser([TOOL], format="hermes", tool_choice="required"),
}
PROMPTS = {"model": 'Ada, as JSON: {"name": "Ad', "logic": 'So {"name": "Ada", "si'}
WAYS = ("plain", "healed", "budget")


@cache
def tokenizer_json():
    """A real BPE that is small, so that much of the time goes to the code that threads share."""
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        special_tokens=["</s>", "<think>", "</think>"],
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    texts = [json.dumps([LOGIC, TOOL, Person.model_json_schema()]), "Ada Adam Café 1815", *PROMPTS.values()]
    tokenizer.train_from_iterator(texts, trainer)
    return tokenizer.to_str()


def new_tokenizer():
    return Tokenizer.from_str(tokenizer_json())


def new_vocabulary():
    return Vocabulary.from_tokenizer(new_tokenizer())


def forget_everything():
    """Makes the next use a first use, but for the Unicode tables, which take long to build."""
    empty_all()
    for name, module in list(sys.modules.items()):
        for value in vars(module).values() if name.startswith("lmfe_heal.") else ():
            if hasattr(type(value), "cache_clear") and value.cache_info().maxsize:
                value.cache_clear()


def start(kind, way, parser, vocabulary):
    if way == "healed":
        return heal(PROMPTS.get(kind, "Say "), vocabulary, parser).matcher()
    return Matcher(parser, vocabulary, max_tokens=60 if way == "budget" else None)


def masks(kind, way, parser, vocabulary, seed=0, attempt=lambda action, *arguments: action(*arguments)):
    """A digest of each mask along a seeded output. Each call to the library goes through `attempt`."""
    return follow(attempt(start, kind, way, parser, vocabulary), vocabulary, seed, attempt)


def follow(matcher, vocabulary, seed=0, attempt=lambda action, *arguments: action(*arguments)):
    chance, digests = random.Random(seed), []
    for _ in range(40):
        allowed = attempt(matcher.allowed_tokens)
        digests.append(zlib.crc32(repr([allowed, attempt(matcher.forced_tokens)]).encode()))
        marks = [token for token in allowed if (vocabulary.pieces[token] or b"").strip()[:1] in b'",]}']
        visible = [token for token in allowed if not (vocabulary.pieces[token] or b"").isspace()] or allowed
        likely = sorted(set(marks) & set(visible)) if chance.random() < 0.4 else []
        token = chance.choice(likely or visible)
        if token in vocabulary.eos_token_ids:
            break
        matcher = attempt(_advanced, matcher, token)
    return digests


def _advanced(matcher, token):
    matcher = matcher.copy()
    matcher.advance(token)
    return matcher


@cache
def expected(kind, way, seed=0):
    """What one thread gets, with objects of its own."""
    return masks(kind, way, PARSERS[kind](), new_vocabulary(), seed)
