"""A structural tag's styles for a tool's arguments in XML, in which a string stands without quotes."""

from lmfe_heal.chat.replies.formats import KEY, Listing, Notation, Wrapping
from lmfe_heal.chat.replies.members import Arguments
from lmfe_heal.errors import SchemaError
from lmfe_heal.parsers.combinators.markup import Markup
from lmfe_heal.parsers.combinators.nodes import Group, Node
from lmfe_heal.parsers.json_schema.logic.values import ALL_KINDS, OBJECT, STRING
from lmfe_heal.parsers.json_schema.recognizer import JsonRecognizer

_IS_STRING = "\0"

STYLES = {
    "qwen_xml": (f"<parameter={KEY}>", "</parameter>"),
    "minimax_xml": (f'<parameter name="{KEY}">', "</parameter>"),
    "glm_xml": (f"<arg_key>{KEY}</arg_key>\n<arg_value>", "</arg_value>"),
    "deepseek_xml": (f'<｜DSML｜parameter name="{KEY}" string="{_IS_STRING}">', "</｜DSML｜parameter>"),
    "deepseek_v4_1_xml": (
        f'<｜DSML｜ parameter name="{KEY}" string="{_IS_STRING}">',
        "</｜DSML｜ parameter>",
    ),
}
"""What stands before and after a value."""


def arguments_in(style: str, parser: JsonRecognizer, *, on_own_lines: bool) -> Node:
    """Some models that write Qwen's style put each value on a line of its own."""
    if not parser.graph.root.allowed_kinds() & OBJECT:
        raise SchemaError(f"the style {style} is for an object, and this schema allows none")
    before, after = STYLES[style]
    if on_own_lines and style == "qwen_xml":
        before, after = before + "\n", "\n" + after
    wrappings = [Wrapping(before.replace(_IS_STRING, "false"), after, ALL_KINDS & ~STRING)]
    # Markup is exact around a string, so GLM's two layouts need a wrapping each.
    layouts = dict.fromkeys([before, before.replace("\n<", "<")])
    wrappings += [Wrapping(text.replace(_IS_STRING, "true"), after, STRING, "raw") for text in layouts]
    space = "\n"  # As markup, any short run of whitespace or none.
    notation = Notation(Listing(tuple(wrappings), separator=space, opening=space))
    return Group([Arguments(parser, notation, sequel=""), Markup(space)])
