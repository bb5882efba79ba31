"""Adds a header timeout to uvicorn, which otherwise keeps a silent or slow connection open indefinitely."""

import asyncio

from uvicorn.protocols.http.h11_impl import H11Protocol

from wellkept.http.limits import HEADER_TIMEOUT_SECONDS


class HeaderTimeoutProtocol(H11Protocol):
    """Closes a connection unless a request's headers are complete within HEADER_TIMEOUT_SECONDS.

    The timeout starts when the connection opens, or at the first byte after a response. Later bytes do not extend it.
    """

    _header_timer: asyncio.TimerHandle | None = None

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._start_header_timer_if_idle()

    def data_received(self, data: bytes) -> None:
        previous_cycle = self.cycle
        super().data_received(data)
        if self.cycle is not previous_cycle:
            self._cancel_header_timer()
        self._start_header_timer_if_idle()

    def connection_lost(self, exc: Exception | None) -> None:
        self._cancel_header_timer()
        super().connection_lost(exc)

    def _start_header_timer_if_idle(self) -> None:
        has_active_request = self.cycle is not None and not self.cycle.response_complete
        if self._header_timer is None and not has_active_request:
            self._header_timer = self.loop.call_later(HEADER_TIMEOUT_SECONDS, self.transport.close)

    def _cancel_header_timer(self) -> None:
        if self._header_timer is not None:
            self._header_timer.cancel()
            self._header_timer = None
