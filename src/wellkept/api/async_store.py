"""The store for asyncio programs: the methods of Store, run on worker threads."""

import asyncio
import contextvars
from collections.abc import AsyncIterator, Callable, Coroutine, Generator, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial, wraps
from itertools import islice
from typing import Any, Concatenate, Self

from wellkept.api.operation import AsyncOwner
from wellkept.api.store import Store, StoreOperations, open
from wellkept.domain.users import check_user_id
from wellkept.errors import Unavailable

# Searches compute, so more threads would only compete with the event loop for the GIL. Other calls may wait for the
# write lock, a run or a language model, and must not occupy the threads of searches meanwhile.
_SEARCH_THREADS, _OTHER_THREADS = 4, 32
_EXPORT_BATCH_LINES = 100


class _Workers:
    """The store and thread pools that an AsyncStore shares with those of its users."""

    def __init__(self, open_store: Callable[[], Store]) -> None:
        self.search_pool = ThreadPoolExecutor(_SEARCH_THREADS, "wellkept-search")
        self.other_pool = ThreadPoolExecutor(_OTHER_THREADS, "wellkept-call")
        self.opening = self.other_pool.submit(open_store)

    def close(self) -> None:
        """Finish the calls that were already made, and then close the store."""
        self.search_pool.shutdown()
        self.other_pool.shutdown()
        if self.opening.exception() is None:
            self.opening.result().close()


def _to_async_method[**P, R](
    method: Callable[Concatenate[Store, P], R],
) -> Callable[Concatenate[AsyncStore, P], Coroutine[Any, Any, R]]:
    @wraps(method)
    async def async_method(self: AsyncStore, /, *args: P.args, **kwargs: P.kwargs) -> R:
        return await self.call_in_thread(lambda store: method(store, *args, **kwargs))

    return async_method


class AsyncStore(StoreOperations, AsyncOwner):
    """As Store, with awaitable methods. Tasks may share it. A cancelled call that has started still completes."""

    import_files = _to_async_method(Store.import_files)
    export_markdown = _to_async_method(Store.export_markdown)
    sync = _to_async_method(Store.sync)

    def __init__(self, workers: _Workers, user: str | None = None) -> None:
        self._workers, self._user = workers, user

    @property
    def user(self) -> str | None:
        return self.get_sync_store().user

    def for_user(self, user: str) -> AsyncStore:
        """As `Store.for_user`. It does not block, so it need not be awaited."""
        return AsyncStore(self._workers, check_user_id(user))

    def get_sync_store(self) -> Store:
        """Return the Store behind this one, whose methods block."""
        store = self._workers.opening.result()
        return store if self._user is None else store.for_user(self._user)

    async def call_in_thread[R](self, function: Callable[[Store], R], *, is_search: bool = False) -> R:
        pool = self._workers.search_pool if is_search else self._workers.other_pool
        try:
            future = pool.submit(contextvars.copy_context().run, lambda: function(self.get_sync_store()))
        except RuntimeError:
            raise Unavailable("This store is closed. Open it again.") from None
        return await asyncio.wrap_future(future)

    async def export(self) -> AsyncIterator[Mapping[str, Any]]:
        """As `Store.export`, for `async for`."""
        lines = await self.call_in_thread(Store.export)
        while batch := await self.call_in_thread(lambda _: list(islice(lines, _EXPORT_BATCH_LINES))):
            for line in batch:
                yield line

    async def close(self) -> None:
        if self._user is None:
            await asyncio.to_thread(self._workers.close)

    def __await__(self) -> Generator[Any, None, Self]:
        return self.__aenter__().__await__()

    async def __aenter__(self) -> Self:
        try:
            # Loading a model holds the GIL, which would otherwise stall the event loop during the first request.
            await self.call_in_thread(lambda store: store.backend.load_models())
        except BaseException:
            await self.close()
            raise
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()


def _to_async_opener[**P](open_store: Callable[P, Store]) -> Callable[P, AsyncStore]:
    def open_async(*args: P.args, **kwargs: P.kwargs) -> AsyncStore:
        """As `wellkept.open`, without blocking. Use the result with `async with`, or await it and `close` it later."""
        return AsyncStore(_Workers(partial(open_store, *args, **kwargs)))

    return wraps(open_store, assigned=())(open_async)


open_async = _to_async_opener(open)
