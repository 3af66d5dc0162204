"""Model-written cases of the kinds that users report against constrained decoders."""

import json
from pathlib import Path

import pytest

from lmfe_heal import JsonSchemaParser, Matcher, RegexParser
from tests.support.walking import BYTES

CASES = json.loads(Path(__file__).with_name("hard_cases.json").read_text(encoding="utf-8"))


def passes_the_masks(parser, text):
    matcher = Matcher(parser, BYTES)
    for byte in text.encode(errors="surrogatepass"):
        if byte not in matcher.allowed_tokens():
            return False
        matcher.advance(byte)
    return matcher.can_end()


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["id"])
def test_hard_case(case):
    parser = (
        RegexParser(case["regex"])
        if "regex" in case
        else JsonSchemaParser(case["schema"], undeclared_keys=True)
    )
    for texts, expected in ((case["accept"], True), (case["reject"], False)):
        for text in texts:
            assert parser.matches(text) == passes_the_masks(parser, text) == expected, text
