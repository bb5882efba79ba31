"""Buffers access counts in memory, so that writing them never blocks or fails a recall."""

import threading
import time
from collections.abc import Iterable

from wellkept.domain.records import Record
from wellkept.errors import Unavailable
from wellkept.storage import records
from wellkept.storage.database import Database

_FLUSH_DELAY_SECONDS = 0.25
_MAX_ATTEMPTS_AT_CLOSE = 20


class AccessCounter:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._lock = threading.Lock()
        self._flush_lock = threading.Lock()
        self._buffered: dict[str, dict[int, tuple[int, int]]] = {}  # By namespace and seq: count, last access.
        self._timer: threading.Timer | None = None

    def record_accesses(self, namespace: str, seqs: Iterable[int], now: int) -> None:
        if not self._database.is_read_only:
            self._add_counts(namespace, dict.fromkeys(seqs, (1, now)))

    def apply_buffered_counts(self, namespace: str, record: Record) -> Record:
        """Return `record` with this process's buffered accesses added."""
        if access := self._buffered.get(namespace, {}).get(record.seq):
            return Record.from_fields(
                vars(record) | {"access_count": record.access_count + access[0], "last_accessed": access[1]}
            )
        return record

    def flush(self) -> bool:
        """Write the counts of each namespace whose lock is free, and return whether all were written."""
        with self._flush_lock:
            with self._lock:
                if self._timer:
                    self._timer.cancel()
                self._timer = None
                batches = {namespace: dict(accesses) for namespace, accesses in self._buffered.items()}
            is_complete = True
            for namespace, accesses in batches.items():
                try:
                    with self._database.write_transaction(namespace, 0, timeout=0) as tx:
                        records.add_access_counts(tx, [(seq, *access) for seq, access in accesses.items()])
                except Unavailable:
                    is_complete = False
                    self._add_counts(namespace, {})
                else:
                    self._add_counts(
                        namespace, {seq: (-count, accessed_at) for seq, (count, accessed_at) in accesses.items()}
                    )
            return is_complete

    def close(self) -> None:
        for _ in range(_MAX_ATTEMPTS_AT_CLOSE):
            if self.flush():
                break
            time.sleep(0.002)
        with self._lock:
            self._buffered.clear()
        self.flush()  # Only cancels the timer.

    def _add_counts(self, namespace: str, changes: dict[int, tuple[int, int]]) -> None:
        with self._lock:
            accesses = self._buffered.setdefault(namespace, {})
            for seq, (count, accessed_at) in changes.items():
                old_count, old_accessed_at = accesses.pop(seq, (0, accessed_at))
                if old_count + count:
                    accesses[seq] = old_count + count, max(accessed_at, old_accessed_at)
            if not accesses:
                del self._buffered[namespace]
            elif self._timer is None:
                self._timer = threading.Timer(_FLUSH_DELAY_SECONDS, self.flush)
                self._timer.daemon = True
                self._timer.start()
