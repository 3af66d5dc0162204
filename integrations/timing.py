"""For each engine's part in `python -m perf.engines`."""

from time import perf_counter


class Stopwatch:
    """Adds up the time that is spent in one method of an object."""

    def __init__(self, owner, name):
        self._seconds, method = 0.0, getattr(owner, name)

        def timed(*arguments, **options):
            start = perf_counter()
            result = method(*arguments, **options)
            self._seconds += perf_counter() - start
            return result

        timed.__wrapped__ = method  # transformers reads the signature.
        setattr(owner, name, timed)

    def take(self):
        seconds, self._seconds = self._seconds, 0.0
        return seconds
