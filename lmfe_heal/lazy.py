"""A value that is worked out on first use, with no lock."""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from functools import cached_property as cached_property
else:

    class cached_property(functools.cached_property):
        """Threads that race may each make a value, but all get the first.

        Before Python 3.12 the original holds one lock for all instances of a class. One slow value then
        stops every thread, and a process that is forked meanwhile waits for ever.
        """

        def __get__(self, instance: Any, owner: type | None = None) -> Any:
            return self if instance is None else vars(instance).setdefault(self.attrname, self.func(instance))
