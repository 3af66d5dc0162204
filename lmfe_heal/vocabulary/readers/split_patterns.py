"""How well-known tokenizers cut a text into words before they merge, for files that do not say."""

_CONTRACTION = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)"
_LEADER = r"[^\r\n\p{L}\p{N}]?"
_UPPER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]"
_LOWER = r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
_SPACES = r"\s*[\r\n]+|\s+(?!\S)|\s+"
_SIGNS = r" ?[^\s\p{L}\p{N}]+"
_SYMBOLS = r" ?[\p{P}\p{S}]+"
_DIGIT, _DIGITS, _THREE_DIGITS = r"\p{N}", r"\p{N}+", r"\p{N}{1,3}"
_CJK = "[\u4e00-\u9fa5\u0800-\u4e00\uac00-\ud7ff]+"
_HAN_AND_KANA = "[\u4e00-\u9fa5\u3040-\u30ff]+"


def _by_letters(
    digits: str, letters: str = r"\p{L}+", signs: str = rf"{_SIGNS}[\r\n]*", spaces: str = _SPACES
) -> str:
    """The family of GPT-4: a word is a run of letters."""
    return f"{_CONTRACTION}|{_LEADER}{letters}|{digits}|{signs}|{spaces}"


def _cased_words(ending: str = f"{_CONTRACTION}?", upper: str = _UPPER, lower: str = _LOWER) -> str:
    return f"{_LEADER}{upper}*{lower}+{ending}|{_LEADER}{upper}+{lower}*{ending}"


def _by_case(digits: str, words: str = _cased_words(), signs: str = rf"{_SIGNS}[\r\n/]*") -> str:
    """The family of GPT-4o: a capital starts a new word."""
    return f"{words}|{digits}|{signs}|{_SPACES}"


GPT2 = r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+"
LLAMA3 = _by_letters(_THREE_DIGITS)
QWEN2 = _by_letters(_DIGIT)
QWEN35 = _by_letters(_DIGIT, r"[\p{L}\p{M}]+", r" ?[^\s\p{L}\p{M}\p{N}]+[\r\n]*")
TEKKEN = _by_case(_DIGIT, _cased_words(""))
LLAMA4 = _by_case(_THREE_DIGITS)

_DEEPSEEK3_WORDS = r"[!-/:-@\[-`{-~][A-Za-z]+|[^\r\n\p{L}\p{P}\p{S}]?[\p{L}\p{M}]+"
_DEEPSEEK3 = rf"{_DEEPSEEK3_WORDS}|{_SYMBOLS}[\r\n]*|{_SPACES}"
_BLOOM = " ?[^\\s()|.,!?\u2026\u3002\uff0c\u3001\u0964\u06d4\u060c]+"
_THOUSANDS = (_DIGITS, r"\A\p{N}{1,2}(?=(?:\p{N}{3})+\z)", r"\p{N}{3}")
_DOUBLING_SPACES = "|".join(rf"\s{{{2**power}}}(?!\S)" for power in range(9, 1, -1))
_NOT_HAN = [rf"[{letters}&&[^\p{{Han}}]]" for letters in (_UPPER, _LOWER)]
_EAST_ASIAN = (
    "[\u4e00-\u9fff\u3400-\u4dbf\uf900-\ufaff\u3040-\u30ff\uff65-\uff9f\u2f00-\u2fdf\u0e40-\u0eff"
    "\u1780-\u17ff\u1000-\u109f\uaa60-\uaa7f\ua9e0-\ua9ff\uac00-\ud7af\u1100-\u11ff]+"
)

_BY_NAMES: dict[str, tuple[str, ...]] = {
    "gpt-2 phi-2 mpt olmo jais trillion granite-docling gigachat a.x-4.0 mellum exaone4": (GPT2,),
    "modern-bert roberta-bpe jina-es jina-de jina-v1-en jina-v2-es jina-v2-de jina-v2-code": (GPT2,),
    "starcoder refact command-r smollm codeshell exaone minerva-7b mellum2": (_DIGIT, GPT2),
    "default": (r"[\p{P}$+<=>^~|]+", GPT2, _DIGITS, "[0-9]{3}"),
    "falcon": (r"[\p{P}$+<=>^~|`]+", GPT2, "[0-9]{3}"),
    "chameleon": (
        "<sentinel:[0-9]+>",
        "IMGIMG[A-I]{1,4}Z",
        r"[\t\n]| {4}| {2}",
        r"[\p{N}\p{P}!-/:-@\[-`{-~]",
        GPT2,
    ),
    "llama-bpe llama3 llama-v3 falcon3 falcon-h1 midm-2.0 jina-v5-nano lfm2": (LLAMA3,),
    "dbrx smaug-bpe chatglm-bpe glm4 glm5": (LLAMA3,),
    "jais-2": (_by_letters(_THREE_DIGITS, spaces=rf"\s*[\r\n]+|{_DOUBLING_SPACES}|\s{{1,2}}(?!\S)|\s"),),
    "k2-horizon": (_by_letters(_THREE_DIGITS, "[\\p{L}\\p{M}\u200c\u200d]+"),),
    "minicpm5": (_THREE_DIGITS, LLAMA3),
    "qwen2 deepseek-r1-qwen stablelm2 kormo f2llmv2 domyn-edge megrez hunyuan solar-open grok-2": (QWEN2,),
    "bailingmoe bailingmoe2 llada-moe": (QWEN2,),
    "qwen35": (QWEN35,),
    "laguna": (r"\n+", QWEN2),
    "seed-coder": (_by_letters(_DIGIT, signs=_SIGNS),),
    "ufakzeka": (QWEN2.removeprefix(f"{_CONTRACTION}|"),),
    "exaone-moe": (_by_letters(_DIGIT, r"\p{L}(?: ?\p{L}|\p{M})*", rf"{_SIGNS}[\r\n/]?"),),
    "llama4 gpt-4o kanana2 talkie inkling2 minimax-m2 granite-embed-multi-97m": (LLAMA4,),
    "tiny_aya cohere2moe": (*_THOUSANDS, LLAMA4),
    "tekken pixtral nemotron-3.5-embed": (TEKKEN,),
    "tekken-num3": (_by_case(r"\p{N}{1,3}(?=(?:\p{N}{3})*(?!\p{N}))", _cased_words("")),),
    "kimi-k2": (
        r"\p{Han}+|"
        + _by_case(_THREE_DIGITS, _cased_words(f"{_CONTRACTION}?", *_NOT_HAN), rf"{_SIGNS}[\r\n]*"),
    ),
    "flint": (_THREE_DIGITS, _HAN_AND_KANA, _by_case(_DIGITS, signs=rf"{_SYMBOLS}[\r\n]*")),
    "youtu": (
        "[\uac00-\ud7a3\u3131-\u318e]+|[\u3105-\u312f]+"
        "|[\uff01\u2026\u201c\u201d\u2018\u2019\u2014\uff1a\uff1b\uff0c\u3001-\u303f\ufe30-\ufe4f]+"
        f"|{_HAN_AND_KANA}",
        _by_case(_DIGIT),
    ),
    "deepseek-v3 hunyuan-dense joyai-llm hy_v4": (_THREE_DIGITS, _HAN_AND_KANA, _DEEPSEEK3),
    "spark2_5": (_DIGIT, _HAN_AND_KANA, rf"{_DEEPSEEK3_WORDS}|{_SYMBOLS}|[\r\n]|\s+(?!\S)|\s+"),
    "afmoe": (*_THOUSANDS, _EAST_ASIAN, _DEEPSEEK3),
    "deepseek-coder": (r"[\r\n]", r"\s?\p{L}+", r"\s?\p{P}+", _CJK, _DIGIT),
    "deepseek-llm": (
        r"[\r\n]",
        r"\s?[\p{Lu}\p{Ll}\p{Lt}]+",
        "\\s?[!-/:-~\uff01-\uff0f\uff1a-\uff5e\u2018-\u201f\u3000-\u3002]+",
        r"\s+\z",
        _CJK,
        _DIGITS,
    ),
    "bloom poro-chat gpt3-finnish": (_BLOOM,),
    "viking": (_BLOOM, _DIGIT),
    "superbpe": _THOUSANDS,
    "zonos3": (rf"{_THREE_DIGITS}| ?[^\s\p{{L}}\p{{N}}]{{2,}}[\r\n/]*| +(?!\S)",),
}
BY_GGUF_NAME = {name: patterns for names, patterns in _BY_NAMES.items() for name in names.split()}
"""By a GGUF file's `tokenizer.ggml.pre`. Each pattern cuts up the words that the one before it left."""

WITH_SPACE_MARKS = {"gemma4", "granite-embed-multi-311m", "sarvam-moe", "domyn-small"}
"""These are not byte-level, and merge the whole text as SentencePiece does."""

WITH_START_TOKEN = {
    *("llama-bpe", "llama3", "llama-v3", "falcon3", "falcon-h1", "midm-2.0", "jina-v5-nano", "lfm2"),
    *("tekken", "pixtral", "tekken-num3", "nemotron-3.5-embed", "chameleon"),
}
"""llama.cpp starts their texts with a token even when the file does not say so."""

WHOLE_WORDS_FIRST = (WITH_START_TOKEN - {"chameleon"}) | {
    *("llama4", "gpt-4o", "inkling2", "granite-embed-multi-97m", "glm4", "glm5", "minicpm5", "youtu"),
}
"""As in tiktoken, a word that is a token is taken as it is, whatever the merges would do."""
