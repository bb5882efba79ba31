"""Gives a repeated request the result of the first one. Results are kept briefly, and only in memory."""

import threading
from collections.abc import Callable, Hashable
from weakref import WeakValueDictionary


class ReplayCache[R]:
    def __init__(self, lifetime_seconds: float) -> None:
        self._lifetime_seconds = lifetime_seconds
        self._results: dict[Hashable, R] = {}
        self._key_locks: WeakValueDictionary[Hashable, threading.Lock] = WeakValueDictionary()
        self._lock = threading.Lock()

    def run_once(self, key: Hashable, produce: Callable[[], R], should_keep: Callable[[R], bool]) -> R:
        """Return the kept result for `key`, else call `produce`. Concurrent calls with one `key` run in sequence."""
        with self._lock:
            key_lock = self._key_locks.setdefault(key, threading.Lock())
        with key_lock:
            if (kept_result := self._results.get(key)) is not None:
                return kept_result
            result = produce()
            if should_keep(result):
                self._results[key] = result
                timer = threading.Timer(self._lifetime_seconds, self._results.pop, [key])
                timer.daemon = True
                timer.start()
            return result
