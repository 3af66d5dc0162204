"""For where vLLM has no hook."""

from collections.abc import Callable
from functools import wraps
from typing import Any


def follow(owner: Any, name: str, then: Callable[..., None]) -> None:
    """Has a method, or a module's function, call `then` with its result and its own arguments."""
    original = vars(owner)[name]
    is_of_class = isinstance(original, classmethod)
    function = original.__func__ if is_of_class else original

    @wraps(function)
    def followed(*args: Any, **keywords: Any) -> Any:
        result = function(*args, **keywords)
        then(result, *args, **keywords)
        return result

    setattr(owner, name, classmethod(followed) if is_of_class else followed)
