"""The background work of a running server."""

import logging
import math
import threading
import time
from collections.abc import Callable
from concurrent.futures import CancelledError
from functools import partial
from pathlib import Path

from wellkept.core.capture import capture_all_prompts
from wellkept.core.context import Caller, Context, Engine
from wellkept.core.judgement import judge_pending_pairs
from wellkept.core.maintenance_tasks import (
    embed_pending_records,
    erase_expired_records,
    find_namespaces_with_pending_work,
)
from wellkept.errors import WellkeptError
from wellkept.file_sync.directory import get_files_root
from wellkept.timestamps import DAY, NEVER, SECOND

PAUSE_SECONDS = 2.0
_JUMP_SECONDS = 60
_DISTRUST_SECONDS = 3600
_USUAL_DOWNTIME = 7 * DAY

_log = logging.getLogger(__name__)


class ClockJumpDetector:
    """Distrusts the wall clock for a while after it starts or jumps forward, so that a wrong one erases nothing."""

    def __init__(self) -> None:
        self._clock_offset = math.inf
        self._distrusted_until = 0.0
        self._max_overdue = 0

    def get_earliest_erasable_expiry(self, now: int, monotonic: float) -> int:
        """Return the earliest expiry to act on. A clock that is far ahead makes everything look long overdue."""
        clock_offset = now / SECOND - monotonic
        if (is_starting := self._clock_offset == math.inf) or clock_offset > self._clock_offset + _JUMP_SECONDS:
            self._distrusted_until = monotonic + _DISTRUST_SECONDS
            self._max_overdue = _USUAL_DOWNTIME if is_starting else -1
        self._clock_offset = clock_offset
        return now - self._max_overdue if monotonic < self._distrusted_until else -NEVER


def start_background_threads(engine: Engine, namespace: str | None = None) -> None:
    """Until the engine closes, import edited files and do the deferred work of `namespace`, or of all if None."""
    stop = threading.Event()
    detector = ClockJumpDetector()

    def run_maintenance_pass() -> None:
        now = engine.now()
        since = detector.get_earliest_erasable_expiry(now, time.monotonic())
        for name in [namespace] if namespace else find_namespaces_with_pending_work(engine, now):
            ctx = Context(engine, Caller(namespace=name))
            erase_expired_records(ctx, since)
            capture_all_prompts(ctx, stop)
            while not stop.is_set() and embed_pending_records(ctx, stop=stop):
                pass
            while not stop.is_set() and judge_pending_pairs(ctx):
                pass
            ctx.flush_changes()
            for warning in ctx.warnings:
                _log.warning("%s", warning)

    jobs = {"wellkept-maintenance": run_maintenance_pass}
    if root := get_files_root(engine.settings):
        jobs["wellkept-files"] = partial(_watch_files, engine, root, namespace, stop)
    threads = [
        threading.Thread(target=_repeat_until_stopped, args=(job, stop), name=name, daemon=True)
        for name, job in jobs.items()
    ]
    for thread in threads:
        engine.register_cleanup(thread.join)
    engine.register_cleanup(stop.set)
    engine.encoder_loader.start()
    for thread in threads:
        thread.start()


def _watch_files(engine: Engine, root: Path, namespace: str | None, stop: threading.Event) -> None:
    from wellkept.file_sync.watcher import FileWatcher  # On its own thread, so that the handshake does not wait.

    FileWatcher(engine, root, namespace, stop).watch_files()


def _repeat_until_stopped(job: Callable[[], None], stop: threading.Event) -> None:
    last_message = None
    while not stop.wait(PAUSE_SECONDS):
        try:
            job()
        except CancelledError:
            return
        except WellkeptError as error:
            if str(error) != last_message:
                _log.warning("Maintenance failed and will be retried: %s", error)
            last_message = str(error)
