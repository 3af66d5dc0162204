"""Other ways to say the same chat, for templates that can't take it as it is. None of them loses any text."""

import hashlib
import json
import re
from collections.abc import Callable, Collection
from itertools import count, groupby
from typing import Any

from lmfe_heal.chat.messages import Chat, as_parts, joined
from lmfe_heal.errors import UsageError

Rewrite = Callable[[Chat], Chat]


def unchanged(chat: Chat) -> Chat:
    return chat


def linked(chat: Chat) -> Chat:
    """Gives each call an id, and each result its call's id and name.

    Results are put in the order of their calls, since that is all that many templates show of the link.
    """
    numbers = count(1)
    chat = _with_calls(chat, lambda call: {"id": f"call{next(numbers):05}", **call})
    rewritten: Chat = []
    for is_result, run in groupby(chat, lambda message: message["role"] == "tool"):
        if not is_result:
            rewritten += run
            continue
        results = list(run)
        calls: Any = next(
            (message["tool_calls"] for message in reversed(rewritten) if "tool_calls" in message), []
        )
        for call in calls:
            if (result := _result_of(call, results)) is not None:
                results.remove(result)
                rewritten.append({"name": call["function"]["name"], **result, "tool_call_id": call["id"]})
        rewritten += results
    return rewritten


def _result_of(call: dict[str, Any], results: Chat) -> dict[str, Any] | None:
    name = call["function"]["name"]
    by_id = (result for result in results if result.get("tool_call_id") == call["id"])
    by_name = (
        result for result in results if not result.get("tool_call_id") and result.get("name", name) == name
    )
    return next(by_id, None) or next(by_name, None)


def with_role(old: str, new: str, chat: Chat) -> Chat:
    return [{**message, "role": new} if message["role"] == old else message for message in chat]


def with_parts(roles: Collection[str], chat: Chat) -> Chat:
    return [
        {**message, "content": as_parts(message["content"])}
        if message["role"] in roles and message["content"] is not None
        else message
        for message in chat
    ]


def with_reasoning_under(key: str, chat: Chat) -> Chat:
    return [{key if old == "reasoning_content" else old: message[old] for old in message} for message in chat]


def with_empty_reasoning(chat: Chat) -> Chat:
    return [
        {"reasoning_content": "", **message} if message["role"] == "assistant" else message
        for message in chat
    ]


def with_null_beside_calls(chat: Chat) -> Chat:
    return [
        {**message, "content": message["content"] or None} if "tool_calls" in message else message
        for message in chat
    ]


def with_arguments_as_text(chat: Chat) -> Chat:
    return _with_calls(
        chat, lambda call: {**call, "function": {**call["function"], "arguments": _text(call)}}
    )


def with_flat_calls(chat: Chat) -> Chat:
    return _with_calls(chat, lambda call: {**call, **call["function"]})


def with_short_ids(chat: Chat) -> Chat:
    """Nine letters and digits, as Mistral's templates demand."""

    def short(call: dict[str, Any]) -> str:
        old: str = call["id"]
        return (
            old
            if re.fullmatch("[a-zA-Z0-9]{9}", old)
            else hashlib.sha256(ascii(old).encode()).hexdigest()[:9]
        )

    return _with_ids(chat, short)


def with_names_in_ids(chat: Chat) -> Chat:
    """Kimi's templates write no name but the one in the id."""
    numbers = count()
    return _with_ids(chat, lambda call: f"functions.{call['function']['name']}:{next(numbers)}")


def with_calls_as_text(example_call: str, chat: Chat) -> Chat:
    """In the form of `example_call`, where `{...}` stands for the arguments and `...` for the name."""

    def written(call: dict[str, Any]) -> str:
        if "{...}" not in example_call:
            raise UsageError("the chat template can't write the calls of this chat")
        values = {"{...}": _text(call), "...": json.dumps(call["function"]["name"], ensure_ascii=False)}
        return re.sub(r"\{\.{3}\}|\.{3}", lambda gap: values[gap[0]], example_call)

    return [
        _without_calls(message, joined(message["content"], "\n".join(map(written, message["tool_calls"]))))
        if "tool_calls" in message
        else message
        for message in chat
    ]


def with_results_as_text(chat: Chat) -> Chat:
    """The user reports them, all in one message."""
    rewritten: Chat = []
    for is_result, run in groupby(chat, lambda message: message["role"] == "tool"):
        if is_result:
            rewritten += merged([{"role": "user", "content": _response(result["content"])} for result in run])
        else:
            rewritten += run
    return rewritten


def _response(content: Any) -> Any:
    opening, closing = "<tool_response>\n", "\n</tool_response>"
    if isinstance(content, str):
        return opening + content + closing
    return [*as_parts(opening), *content, *as_parts(closing)]


def one_call_at_a_time(chat: Chat) -> Chat:
    """Each call in a message of its own, followed by its result."""
    rewritten: Chat = []
    waiting: Chat = []
    for message in chat:
        if message["role"] != "tool":
            rewritten += waiting
            first, *others = message.get("tool_calls", [None])
            waiting = [{"role": "assistant", "content": "", "tool_calls": [call]} for call in others]
            message = {**message, "tool_calls": [first]} if others else message
        elif waiting and waiting[0]["tool_calls"][0]["id"] == message.get("tool_call_id"):
            rewritten.append(waiting.pop(0))
        rewritten.append(message)
    return rewritten + waiting


def text_before_calls(chat: Chat) -> Chat:
    """What the assistant says beside its calls becomes a message of its own."""
    rewritten: Chat = []
    for message in chat:
        if "tool_calls" in message and message["content"]:
            rewritten.append({"role": "assistant", "content": message["content"]})
            message = {**message, "content": ""}
        rewritten.append(message)
    return rewritten


def one_text_a_turn(chat: Chat) -> Chat:
    """Where texts must alternate, all that the assistant says between two questions goes to its last text."""
    rewritten: Chat = []
    said = None
    for message in text_before_calls(chat):
        if message["role"] == "user":
            said = None
        elif message["role"] == "assistant" and "tool_calls" not in message:
            if said is not None:
                message = {**message, "content": joined(rewritten.pop(said)["content"], message["content"])}
            said = len(rewritten)
        rewritten.append(message)
    return rewritten


def merged(chat: Chat) -> Chat:
    """Neighbours of one role become one message, unless the first has calls or is a result."""
    rewritten: Chat = []
    for message in chat:
        last = rewritten[-1] if rewritten else {}
        if last.get("role") == message["role"] != "tool" and "tool_calls" not in last:
            rewritten[-1] = {**last, **message, "content": joined(last["content"], message["content"])}
        else:
            rewritten.append(message)
    return rewritten


def _with_calls(chat: Chat, change: Callable[[dict[str, Any]], dict[str, Any]]) -> Chat:
    return [
        {**message, "tool_calls": list(map(change, message["tool_calls"]))}
        if "tool_calls" in message
        else message
        for message in chat
    ]


def _with_ids(chat: Chat, id_of: Callable[[dict[str, Any]], str]) -> Chat:
    ids: dict[str, str] = {}
    rewritten: Chat = []
    for message in chat:
        if "tool_calls" in message:
            calls = []
            for call in message["tool_calls"]:
                ids[call["id"]] = id_of(call)
                calls.append({**call, "id": ids[call["id"]]})
            message = {**message, "tool_calls": calls}
        elif (old := str(message.get("tool_call_id"))) in ids:
            message = {**message, "tool_call_id": ids[old]}
        rewritten.append(message)
    return rewritten


def _without_calls(message: dict[str, Any], content: Any) -> dict[str, Any]:
    return {key: value for key, value in message.items() if key != "tool_calls"} | {"content": content}


def _text(call: dict[str, Any]) -> str:
    arguments = call["function"]["arguments"]
    return arguments if isinstance(arguments, str) else json.dumps(arguments, ensure_ascii=False)
