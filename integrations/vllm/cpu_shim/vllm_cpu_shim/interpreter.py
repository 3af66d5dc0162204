"""Makes Triton's interpreter several times as quick, and mends one fault in it."""

from dataclasses import replace
from functools import cache
from types import SimpleNamespace

from triton.runtime import interpreter


@cache
def adjust():
    builder, patch_language, patched = interpreter.interpreter_builder, interpreter._patch_lang, set()
    load, store = builder.create_masked_load, builder.create_masked_store

    def patch_once(function):
        """It would patch the whole language for each call, and undo that. Nothing is compiled here."""
        if function not in patched:
            patched.add(function)
            patch_language(function)
        return SimpleNamespace(restore=lambda: None)

    def as_flags(mask):
        """Combined with a scalar, a mask comes out as integers, which its own loads refuse."""
        return interpreter.TensorHandle(mask.data.astype(bool), mask.dtype)

    interpreter._patch_lang = patch_once
    builder.options = replace(builder.options, sanitize_overflow=False)
    builder.create_masked_load = lambda pointers, mask, *rest: load(pointers, as_flags(mask), *rest)
    builder.create_masked_store = lambda pointers, value, mask, *rest: store(
        pointers, value, as_flags(mask), *rest
    )
