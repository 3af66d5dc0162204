"""Lets the conformance suite call an async wrapper."""

import inspect


class Blocking:
    """A wrapper, with calls that are awaited where they must be."""

    def __init__(self, wrapper, run):
        self._wrapper, self._run = wrapper, run

    def stream(self, *arguments, **options):
        updates = self._wrapper.stream(*arguments, **options)
        return self._awaited(updates) if inspect.isasyncgen(updates) else updates

    def _awaited(self, updates):
        async def following():
            return await anext(updates, None)

        try:
            while update := self._run(following()):
                yield update
        finally:
            self._run(updates.aclose())

    def __getattr__(self, name):
        def call(*arguments, **options):
            result = getattr(self._wrapper, name)(*arguments, **options)
            return self._run(result) if inspect.isawaitable(result) else result

        return call
