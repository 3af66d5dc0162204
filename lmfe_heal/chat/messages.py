"""Chat messages: checking them, adding an instruction, and finding the output's start in them."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import groupby
from typing import Any

from lmfe_heal.errors import UsageError
from lmfe_heal.healing.prefill import find_prefill
from lmfe_heal.healing.prompt import Prompt
from lmfe_heal.parsers.recognizer import Recognizer

Message = Mapping[str, Any]
Chat = list[dict[str, Any]]
"""Messages as `checked_message` gives them."""
Tools = list[dict[str, Any]] | None

REASONING_KEYS = ("reasoning_content", "thinking", "reasoning")
_IMAGE_KEYS = ("image", "image_url", "url", "path", "base64")
# What we give a template ourselves, and what transformers would take as an option of its own.
_RESERVED = {
    *("messages", "tools", "add_generation_prompt", "raise_exception", "strftime_now", "self"),
    *("conversation", "conversations", "chat_template", "continue_final_message", "tokenize"),
    *("tokenizer_kwargs", "sanitize_control_tokens", "padding", "truncation", "max_length"),
    *("return_tensors", "return_dict", "return_assistant_tokens_mask"),
}


def is_chat(prompt: Any) -> bool:
    first = prompt[0] if isinstance(prompt, Sequence) and len(prompt) > 0 else None
    return isinstance(first, Mapping) or hasattr(first, "role")


def is_continued(last: Message) -> bool:
    """Whether the output goes on with a chat's last message, which calls would have ended."""
    return last["role"] == "assistant" and not last.get("tool_calls")


def chat_prefill(
    messages: Sequence[Message], parser: Recognizer | None, wanted: str, prompt: Prompt | None = None
) -> str:
    """Resolves a `prefill=` option. Only a last assistant message can hold the output's start.

    The template may also have opened a block of reasoning, which the encoded `prompt` shows.
    """
    last = checked_message(messages[-1])
    begun = last["content"] if is_continued(last) else ""
    if wanted == "auto":
        return find_prefill(begun, parser) if prompt is None else prompt.prefill_in_chat(begun, parser)
    if isinstance(wanted, str) and not begun.endswith(wanted):
        raise UsageError("in a chat, the prefill must be the end of a last assistant message")
    return wanted


def with_instruction(messages: Sequence[Message], instruction: str) -> Chat:
    """Puts it before the last thing that the user said, since not every template takes a system message."""
    checked = [checked_message(message) for message in messages]
    for index in reversed(range(len(checked))):
        if (message := checked[index])["role"] == "user":
            checked[index] = {**message, "content": joined(instruction, message["content"])}
            return checked
    raise UsageError("the chat has no message from the user, so the model can't be told what to write")


def as_parts(content: Any) -> list[dict[str, Any]]:
    return content if isinstance(content, list) else [{"type": "text", "text": content or ""}]


def joined(first: Any, second: Any) -> Any:
    """Two contents as one, with a blank line between them."""
    if not first or not second:
        return first or second
    return _content([*as_parts(first), *as_parts("\n\n"), *as_parts(second)])


def checked_message(message: Any) -> dict[str, Any]:
    """The message as plain data with no nulls, in one form whichever client wrote it.

    Its content is a string, or a list of parts if there are images. Each call has "function", with "name" and
    "arguments". Those are a dict unless they are text that spells none.
    """
    fields = message if isinstance(message, Mapping) or not hasattr(message, "role") else _as_data(message)
    if not isinstance(fields, Mapping) or not isinstance(fields.get("role"), str):
        raise UsageError(f'a chat message is a dict with "role" and "content", not {message!r:.80}')
    checked = {key: _as_data(item) for key, item in fields.items() if key != "content" and item is not None}
    if checked.get("audio"):
        raise UsageError("a message's content must be text, not audio")
    if checked["role"] == "function":
        checked["role"] = "tool"
    calls = checked.pop("tool_calls", None) or []
    if not isinstance(calls, list):
        raise UsageError(f"tool_calls must be a list, not {calls!r:.80}")
    if older_call := checked.pop("function_call", None):
        calls.append(older_call)
    if calls:
        checked["tool_calls"] = [_call(call) for call in calls]
    if reasoning := [checked.pop(key) for key in REASONING_KEYS if key in checked]:
        checked["reasoning_content"] = next(filter(None, reasoning), "")
    content = fields.get("content")
    checked["content"] = _content("" if content is None and checked["role"] == "assistant" else content)
    checked["content"] = joined(checked["content"], _content(checked.pop("refusal", "")))
    if checked["role"] == "assistant" and not isinstance(checked["content"], str):
        raise UsageError("an assistant message's content must be text, not an image")
    return checked


def _content(content: Any) -> str | list[dict[str, Any]]:
    if isinstance(content, str):
        return content
    if not isinstance(content, list | tuple):
        raise UsageError(f"a message's content must be text or a list of parts, not {content!r:.80}")
    parts: list[Any] = []
    for is_text, run in groupby(map(_part, content), lambda part: isinstance(part, str)):
        items = list(run)
        parts += as_parts("".join(items)) if is_text else items
    return parts if any(part["type"] == "image" for part in parts) else "".join(p["text"] for p in parts)


def _part(part: Any) -> Any:
    """Its text, or an image part with the image or its address under "image"."""
    part = part if isinstance(part, Mapping) else _as_data(part)
    if isinstance(part, str):
        return part
    if isinstance(part, Mapping):
        if part.get("type") in ("image", "image_url", "input_image"):
            image = next((part[key] for key in _IMAGE_KEYS if part.get(key) is not None), None)
            return {"type": "image", "image": image.get("url") if isinstance(image, Mapping) else image}
        if isinstance(text := part.get("refusal" if part.get("type") == "refusal" else "text"), str):
            return text
    raise UsageError(f"a part of a message must be text or an image, not {part!r:.80}")


def _call(call: Any) -> dict[str, Any]:
    function = call.get("function", call) if isinstance(call, dict) else None
    if not isinstance(function, dict) or not isinstance(function.get("name"), str):
        raise UsageError(f'a tool call has a "function" with "name" and "arguments", not {call!r:.80}')
    if "arguments" not in function and (others := function.keys() & {"args", "input", "parameters"}):
        raise UsageError(f'a tool call has "{min(others)}", which must be named "arguments"')
    arguments = function.get("arguments") or {}
    if isinstance(arguments, str):
        with suppress(ValueError, RecursionError):  # A chat may well hold a call that went wrong.
            arguments = parsed if isinstance(parsed := json.loads(arguments), dict) else arguments
    elif not isinstance(arguments, dict):
        raise UsageError(f"a tool call's arguments are a dict or JSON text, not {arguments!r:.80}")
    call_id = {"id": str(call["id"])} if call.get("id") else {}
    return {**call_id, "type": "function", "function": {"name": function["name"], "arguments": arguments}}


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
    if hasattr(value, "model_dump"):
        return _as_data(value.model_dump())
    from pydantic_core import to_jsonable_python  # Slow to import, and seldom needed.

    try:
        return to_jsonable_python(value)
    except ValueError:
        raise UsageError(f"a message holds text, numbers, lists and dicts, not {value!r:.80}") from None
