"""Small chat templates, one for each family of reply formats, with the special tokens of each."""

from typing import NamedTuple

from lmfe_heal.chat.template import renderer_of
from tests.support.markers import with_special_tokens

END = "<|end_of_turn|>"


class Family(NamedTuple):
    turn: str
    """Writes the assistant's message `m`."""
    special: tuple[str, ...] = ()
    prompt: str = ""
    """What the prompt ends with, after the turn's header."""
    macros: str = ""

    @property
    def template(self):
        return (
            f"{self.macros}{{% if tools %}}<|turn|>system\n{{{{ tools | tojson }}}}{END}{{% endif %}}"
            "{% for m in messages %}<|turn|>{{ m.role }}{{ '\\n' }}"
            f"{{% if m.role == 'assistant' %}}{self.turn}{{% else %}}{{{{ m.content }}}}{{% endif %}}{END}"
            "{% endfor %}{% if add_generation_prompt %}<|turn|>assistant{{ '\\n' }}"
            f"{self.prompt}{{% endif %}}"
        )

    def written(self, *calls, text="", reasoning=""):
        """The template's own text for a reply, from the end of its header."""
        message = {"role": "assistant", "content": text, "reasoning_content": reasoning}
        message["tool_calls"] = [
            {"id": f"call0000{index}", "function": {"name": name, "arguments": arguments}}
            for index, (name, arguments) in enumerate(calls)
        ]
        whole = renderer_of(self.template)([message], add_generation_prompt=False)
        return whole.removeprefix("<|turn|>assistant\n").removesuffix(END)

    def vocabulary(self, plain):
        return with_special_tokens(plain, "<|turn|>", END, *self.special)


def _each_call(body, separator=""):
    return (
        "{% for call in m.tool_calls or [] %}{% set f = call.function %}"
        f"{body}{{% if not loop.last %}}{separator}{{% endif %}}{{% endfor %}}"
    )


def _each_argument(body, separator="", of="f.arguments"):
    between = f"{{% if not loop.last %}}{separator}{{% endif %}}"
    return f"{{% for k, v in {of}.items() %}}{body}{between}{{% endfor %}}"


_NEWLINE = "{{ '\\n' }}"
_TEXT = "{{ m.content or '' }}"
_THINKING = "{% if m.reasoning_content %}<think>\n{{ m.reasoning_content }}\n</think>\n\n{% endif %}"
_QUOTING = (
    "{% macro value(v) %}{% if v is string %}<|q|>{{ v }}<|q|>{% elif v is mapping %}{{ '{' }}"
    + _each_argument("{{ k }}:{{ value(v) }}", ",", of="v")
    + "{{ '}' }}{% elif v is sequence %}[{% for item in v %}{{ value(item) }}"
    "{% if not loop.last %},{% endif %}{% endfor %}]{% else %}{{ v | tojson }}{% endif %}{% endmacro %}"
)

FAMILIES = {
    "name inside": Family(
        _THINKING
        + _TEXT
        + _each_call(
            '<call>\n{"tool": "{{ f.name }}", "input": {{ f.arguments | tojson }}}\n</call>', _NEWLINE
        ),
        prompt="{% if enable_thinking is false %}<think>\n\n</think>\n\n{% endif %}",
    ),
    "name outside": Family(
        _TEXT + _each_call("[CALL]{{ f.name }}[ID]{{ call.id }}[ARGS]{{ f.arguments | tojson }}"),
        ("[CALL]", "[ID]", "[ARGS]"),
    ),
    "xml": Family(
        "<think>\n{{ m.reasoning_content }}\n</think>\n\n"
        + _TEXT
        + _each_call(
            "<use={{ f.name }}>\n"
            + _each_argument(
                "<arg={{ k }}>\n{{ v | tojson if v is iterable and v is not string else v }}\n</arg>\n"
            )
            + "</use>",
            _NEWLINE,
        ),
        ("<think>", "</think>"),
        prompt="<think>\n{% if enable_thinking is false %}{{ '\\n' }}</think>\n\n{% endif %}",
    ),
    "typed xml": Family(
        _TEXT
        + _each_call(
            '<|x|use name="{{ f.name }}">'
            + _each_argument(
                '<|x|arg name="{{ k }}" text="{{ (v is string) | tojson }}">'
                "{{ v if v is string else v | tojson }}</|x|arg>"
            )
            + "</|x|use>"
        ),
        ("|x|",),
    ),
    "python": Family(
        _TEXT
        + "{% if m.tool_calls %}<|calls|>["
        + _each_call(
            "{{ f.name }}("
            + _each_argument("""{{ k }}={{ "'" ~ v ~ "'" if v is string else v }}""", ", ")
            + ")",
            ", ",
        )
        + "]<|calls_end|>{% endif %}",
        ("<|calls|>", "<|calls_end|>"),
    ),
    "channels": Family(
        "{% if m.reasoning_content %}<|channel|>analysis<|message|>{{ m.reasoning_content }}<|end|>"
        "<|turn|>assistant{% endif %}{% if m.tool_calls %}{% set f = m.tool_calls[0].function %}"
        " to=functions.{{ f.name }}<|channel|>commentary json<|message|>{{ f.arguments | tojson }}"
        "{% else %}<|channel|>final<|message|>{{ m.content }}{% endif %}",
        ("<|channel|>", "<|message|>", "<|end|>", "<|constrain|>"),
    ),
    "quoting": Family(
        _TEXT + _each_call("<|call>{{ f.name }}{{ value(f.arguments) }}<call|>"),
        ("<|q|>", "<|call>", "<call|>"),
        macros=_QUOTING,
    ),
}
