"""Chat messages: checking them, adding an instruction, and finding the output's start in them."""

from collections.abc import Mapping, Sequence
from typing import Any

from lmfe_heal.errors import UsageError
from lmfe_heal.healing.prefill import find_prefill
from lmfe_heal.healing.prompt import Prompt
from lmfe_heal.parsers.recognizer import Recognizer

Message = Mapping[str, Any]
Tools = list[dict[str, Any]] | None

REASONING_KEYS = ("reasoning_content", "thinking", "reasoning")
# What we give a template ourselves, and what transformers would take as an option of its own.
_RESERVED = {
    *("messages", "tools", "add_generation_prompt", "raise_exception", "strftime_now", "self"),
    *("conversation", "conversations", "chat_template", "continue_final_message", "tokenize"),
    *("tokenizer_kwargs", "sanitize_control_tokens", "padding", "truncation", "max_length"),
    *("return_tensors", "return_dict", "return_assistant_tokens_mask"),
}


def is_chat(prompt: Any) -> bool:
    return isinstance(prompt, Sequence) and len(prompt) > 0 and isinstance(prompt[0], Mapping)


def chat_prefill(
    messages: Sequence[Message], parser: Recognizer | None, wanted: str, prompt: Prompt | None = None
) -> str:
    """Resolves a `prefill=` option. Only a last assistant message can hold the output's start.

    The template may also have opened a block of reasoning, which the encoded `prompt` shows.
    """
    last = checked_message(messages[-1])
    begun = (last.get("content") or "") if last["role"] == "assistant" else ""
    if wanted == "auto":
        return find_prefill(begun, parser) if prompt is None else prompt.prefill_in_chat(begun, parser)
    if isinstance(wanted, str) and not begun.endswith(wanted):
        raise UsageError("in a chat, the prefill must be the end of a last assistant message")
    return wanted


def with_instruction(messages: Sequence[Message], instruction: str) -> list[Message]:
    """Puts it before the last thing that the user said, since not every template takes a system message."""
    checked: list[Message] = [checked_message(message) for message in messages]
    for index in reversed(range(len(checked))):
        if (message := checked[index])["role"] == "user":
            checked[index] = {**message, "content": f"{instruction}\n\n{message['content']}"}
            return checked
    raise UsageError("the chat has no message from the user, so the model can't be told what to write")


def checked_message(message: Any) -> dict[str, Any]:
    """The message, as plain data and with its content as one string."""
    if not isinstance(message, Mapping) or not isinstance(message.get("role"), str):
        raise UsageError(f'a chat message is a dict with "role" and "content", not {message!r:.80}')
    message = _as_data(message)
    content = message.get("content")
    if isinstance(content, list) and all(
        isinstance(part, Mapping) and isinstance(part.get("text"), str) for part in content
    ):
        return {**message, "content": "".join(part["text"] for part in content)}
    if not isinstance(content, str) and not (content is None and message.get("tool_calls")):
        raise UsageError(f"a message's content must be text, not {content!r:.80}")
    return dict(message)


def checked_template_kwargs(template_kwargs: Any) -> dict[str, Any]:
    """`chat_template_kwargs` as plain data."""
    if template_kwargs is None:
        return {}
    if not isinstance(template_kwargs, Mapping) or not all(isinstance(key, str) for key in template_kwargs):
        raise UsageError(f"chat_template_kwargs must be a dict of names, not {template_kwargs!r:.80}")
    if reserved := sorted(_RESERVED.intersection(template_kwargs)):
        raise UsageError(f"chat_template_kwargs can't set {', '.join(reserved)}: the name is reserved")
    return dict(_as_data(template_kwargs))


def _as_data(value: Any) -> Any:
    """Without objects, such as a client library's tool calls, whose text a template could read unhidden."""
    if isinstance(value, Mapping):
        return {key: _as_data(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_as_data(item) for item in value]
    if isinstance(value, str | int | float | None):
        return value
    from pydantic_core import to_jsonable_python  # Slow to import, and seldom needed.

    try:
        return to_jsonable_python(value)
    except ValueError:
        raise UsageError(f"a message holds text, numbers, lists and dicts, not {value!r:.80}") from None
