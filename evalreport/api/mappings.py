"""The dict type of `Report.metrics` and `Report.intervals`."""

from collections.abc import Callable, Mapping
from typing import Any, TypeVar

Value = TypeVar("Value")


class MetricMapping(dict[str, Value]):
    """A dict of the overall keys that also resolves per-class keys, and explains missing ones."""

    def __init__(
        self, listed: Mapping[str, Value], resolve: Callable[[str], Value | str] = str
    ) -> None:
        """Copy the `listed` items.

        `resolve` returns the value of any other key, or a message that says why it has none. It
        has a default because some libraries rebuild a mapping as `type(mapping)(items)`.
        """
        super().__init__(listed)
        self._resolve = resolve
        self._listed_keys = frozenset(self)

    def __missing__(self, key: str) -> Value:
        """Resolve an unlisted key, or raise a `KeyError` with the reason."""
        # A listed key that the caller has removed stays removed.
        if not isinstance(key, str) or key in self._listed_keys:
            raise KeyError(key)
        value = self._resolve(key)
        if isinstance(value, str):
            raise KeyError(value)
        return value

    def __contains__(self, key: object) -> bool:
        """Return whether `self[key]` has a value."""
        if super().__contains__(key):
            return True
        if not isinstance(key, str) or key in self._listed_keys:
            return False
        return not isinstance(self._resolve(key), str)

    def get(self, key: str, default: Any = None) -> Any:
        """Return `self[key]`, or `default` if it has no value."""
        return self[key] if key in self else default

    def __reduce__(self) -> tuple[type[dict[str, Value]], tuple[dict[str, Value]]]:
        """Pickle as a plain dict, without the report behind `resolve`."""
        return dict, (dict(self),)
