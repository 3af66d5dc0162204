"""The engine's two loops in plain Python: over the lexemes of a token, and down the stack for a mask.

They only look up answers. `parsers.engine` explains the objects, and is asked for what is missing. In C, a
lexer state that has a `known_row` is run without a call, and a job is begun only once something is missing.
"""

from __future__ import annotations

from typing import Any


def feed(tables: Any, state: Any, data: bytes) -> Any:
    """The state after `data`, None if that is rejected, or False if there may be several readings."""
    return tables.run(_feed, tables, state, data)


def advance(masks: Any, state: Any, token: int) -> Any:
    """`feed` for a token. It gives False too for one that is no text, and for anything but a state."""
    ends = memoryview(masks.offsets).cast("i")
    if not isinstance(state, tuple) or type(token) is not int or not 0 <= token < len(ends) - 1:
        return False
    data = masks.text[ends[token] : ends[token + 1]]
    return feed(masks.tables, state, data) if data else False


def allowed(masks: Any, state: Any) -> Any:
    """The tokens that a state allows, or False for anything but a state."""
    return isinstance(state, tuple) and masks.tables.run(_allowed, masks, *state)


def _feed(tables: Any, state: Any, data: bytes) -> Any:
    lexer, stack = state
    while data or lexer.is_final:
        if lexer.is_final:
            found = lexer.label, data
        else:
            found = tables.reads.get((lexer, data)) or tables.read(lexer, data)
        if found is None or isinstance(found, list):
            return None if found is None else False
        if not isinstance(found, tuple):
            lexer = found
            break
        (label, data), (frame, below) = found, stack
        if frame.known_moves is not None and label in frame.known_moves:
            lexer = frame.known_moves[label]
            continue
        move = tables.moves.get((frame, label)) or tables.move(frame, label)
        if isinstance(move, list):
            return False
        lexer, frames = move
        stays = bool(frames) and frames[0] is frame
        stack = stack if stays else below
        for frame in frames[stays:]:
            stack = frame, stack
    return state if lexer is state[0] and stack is state[1] else type(state)(lexer, stack)


def _allowed(masks: Any, lexer: Any, stack: Any) -> Any:
    key = lexer.signature or lexer
    tokens, exits = masks.common.get(key) or masks.own.get(key) or masks.split(lexer)
    while exits:
        frame, stack = stack
        key = frame.signature, exits
        split = masks.common.get(key) or masks.own.get(key) or masks.own.get((frame, exits))
        inside, exits = split or masks.look_ahead(frame, exits)
        tokens += inside
    return tokens
