"""Programs written for lm-format-enforcer. `test_programs` runs this source under both imports."""

import copy
import json

import lmformatenforcer
from lmformatenforcer import (
    CharacterLevelParser,
    CharacterLevelParserConfig,
    FormatEnforcerAnalyzer,
    JsonSchemaParser,
    RegexParser,
    SequenceParser,
    StringParser,
    TokenEnforcer,
    UnionParser,
)
from lmformatenforcer.characterlevelparser import ForceStopParser
from lmformatenforcer.consts import COMPLETE_ALPHABET
from lmformatenforcer.exceptions import LMFormatEnforcerException
from lmformatenforcer.tokenenforcer import TokenEnforcerTokenizerData
from lmformatenforcer.tokenlist import TokenList

TEXTS = [*'abcxy019 \n"{}[]:,-é日', "ab", "abc", " a", "10", "éa", "x9", '":', '{"', "true"]
END = len(TEXTS)


def tokenizer_data(use_bitmask=False, eos_token_id=END):
    tokens = [(token, text, text.startswith(" ")) for token, text in enumerate(TEXTS)]
    return TokenEnforcerTokenizerData(tokens, decode, eos_token_id, use_bitmask, 70)


def decode(tokens):
    return "".join(TEXTS[token] for token in tokens if token < END)


def accepts(parser, text):
    for character in text:
        if character not in parser.get_allowed_characters():
            return False
        parser = parser.add_character(character)
    return parser.can_end()


def masks(parser, data=None):
    """The masks along several outputs that grow side by side."""
    enforcer, seen = TokenEnforcer(data or tokenizer_data(), parser), []
    sequences = [[END, END, row] for row in range(6)]
    for step in range(8):
        for row, sequence in enumerate(sequences):
            if sequence[-1] != END:
                allowed = sorted(enforcer.get_allowed_tokens(sequence).allowed_tokens)
                seen.append(allowed)
                sequence.append(allowed[(3 * row + step) % len(allowed)])
    return seen


class NoDigits(CharacterLevelParser):
    def __init__(self, left, config=None):
        super().__init__(config)
        self.left = left

    def add_character(self, new_character):
        return NoDigits(self.left - 1, self.config)

    def get_allowed_characters(self):
        return "".join(c for c in self.config.alphabet if not c.isdigit()) if self.left else ""

    def can_end(self):
        return self.left < 3


class NoLetterB(CharacterLevelParser):
    def __init__(self, inner):
        self.inner = inner

    def add_character(self, new_character):
        following = copy.deepcopy(self)
        following.inner = following.inner.add_character(new_character)
        return following

    def get_allowed_characters(self):
        return self.inner.get_allowed_characters().replace("b", "")

    def can_end(self):
        return self.inner.can_end()

    def cache_key(self):
        return self.inner.cache_key()

    def shortcut_key(self):
        return self.inner.shortcut_key()


class Code(RegexParser):
    def __init__(self, digits):
        super().__init__(f"x[0-9]{{{digits}}}")
        self.digits = digits


class StartsWithA(RegexParser):
    def get_allowed_characters(self):
        return "a"

    def cache_key(self):
        return None


def program_names():
    constants = {name: value for name, value in vars(lmformatenforcer.consts).items() if name.isupper()}
    return constants, vars(CharacterLevelParserConfig()), issubclass(LMFormatEnforcerException, Exception)


def program_allowed_characters():
    listed = []
    for parser, text in [
        (RegexParser(pattern=r"\d+é[^a]\s.[א-ג]|x\|"), "1éb\n-ב"),
        (RegexParser(".a", CharacterLevelParserConfig(alphabet=COMPLETE_ALPHABET + "Σ")), "Σa"),
        (RegexParser("..", config=CharacterLevelParserConfig("xyz")), "xy"),
        (StringParser(string="a\n日"), "a\n日"),
        (UnionParser(parsers=[StringParser("ab"), RegexParser("a[c-e]~")]), "ad~"),
        (SequenceParser(parsers=[RegexParser("a*"), ForceStopParser(), StringParser("aé")]), "aaé"),
    ]:
        for character in text:
            listed.append((set(parser.get_allowed_characters()), parser.can_end()))
            parser = parser.add_character(character)
            assert isinstance(parser, CharacterLevelParser)
        listed.append((set(parser.get_allowed_characters()), parser.can_end()))
    return listed


def program_json_documents():
    properties = {
        "name": {"type": "string", "maxLength": 6},
        "größe": {"enum": ["klein", "groß"]},
        "marks": {"type": "array", "items": {"type": "number"}, "minItems": 1},
    }
    schema = {"type": "object", "properties": properties, "required": ["name"]}
    values = [{"name": 'a"\\\n'}, {"name": "toolong"}, {}, {"name": "", "other": 1}, {"name": 1}]
    values += [{"größe": size, "name": "x"} for size in ("groß", "grob")]
    values += [{"name": "x", "marks": marks} for marks in ([], [1, -2.5], ["1"])]
    texts = [json.dumps(value, indent=indent, ensure_ascii=False) for value in values for indent in (None, 2)]
    return [
        (accepts(JsonSchemaParser(json_schema=schema), t), accepts(JsonSchemaParser(None), t)) for t in texts
    ]


def program_config_fields():
    integers = {key: {"type": "integer"} for key in "pabq"}
    record = {"type": "object", "properties": integers, "required": ["b", "a"]}
    orders = ["ab", "ba", "pba", "bpa", "bapq", "baqp"]
    ordered = JsonSchemaParser(record, CharacterLevelParserConfig(force_json_field_order=True))
    results = [accepts(ordered, json.dumps(dict.fromkeys(order, 1))) for order in orders]
    for bounds in ({}, {"maxItems": 4}):
        config = CharacterLevelParserConfig()
        config.max_json_array_length, config.max_consecutive_whitespaces = 2, 3
        parser = JsonSchemaParser({"type": "array", "items": {"type": "integer"}, **bounds}, config)
        results += [accepts(parser, json.dumps([1] * size)) for size in range(6)]
        results += [accepts(parser, f"[{' ' * size}1]") for size in range(6)]
    parser = JsonSchemaParser(record)
    parser.config = CharacterLevelParserConfig(max_consecutive_whitespaces=1, force_json_field_order=True)
    return results, [accepts(parser, text) for text in ('{"b": 1,"a":1}', '{"b":  1,"a":1}', '{"a":1,"b":1}')]


def program_masks():
    choices = UnionParser([StringParser(choice) for choice in ("abc", "ab", "日é")])
    parsers = [RegexParser("[a-c]+ ?[0-9]{1,3}é"), choices, SequenceParser([RegexParser("a*"), choices])]
    return [masks(parser) for parser in [*parsers, RegexParser("xa[bc]+").add_character("x")]]


def program_own_parsers():
    wrapped = NoLetterB(RegexParser("[a-c]{2,4}x?9"))
    parsers = [
        NoDigits(5),
        wrapped,
        SequenceParser([wrapped, StringParser("ab")]),
        Code(3),
        StartsWithA("[ab]+"),
    ]
    return [masks(parser) for parser in parsers], copy.deepcopy(Code(2)).digits


def program_bitmasks():
    enforcer = TokenEnforcer(tokenizer_data(True, [END, 63]), RegexParser("a?b?"))
    allowed = enforcer.get_allowed_tokens([])
    made = TokenList(True, 70)
    made.append(5)
    made.extend([33, 69])
    made.extend(allowed.allowed_tokens)
    flags = [bool(allowed.is_token_allowed(token)) for token in range(70)]
    tensor = allowed.allowed_tokens
    return tensor.tolist(), tensor.dtype, flags, made.allowed_tokens.tolist(), enforcer.eos_token_id


def program_analysis():
    enforcer = TokenEnforcer(tokenizer_data(), RegexParser("[ab]x9"))
    analyzer, tokens = FormatEnforcerAnalyzer(enforcer), [3]
    while tokens[-1] != END:
        logits = [(7 * token + 11 * len(tokens)) % 37 / 8 for token in range(END + 1)]
        analyzer.report_raw_logits(tokens, logits)
        tokens.append(max(enforcer.get_allowed_tokens(tokens).allowed_tokens, key=logits.__getitem__))
    report = analyzer.generate_report_dict(tokens)
    return [
        (name, [round(x, 9) if "score" in name else x for x in column]) for name, column in report.items()
    ]
