"""Long-term memory for AI agents.

with wellkept.open() as store:
    store.save("Deploys go out on Tuesdays.")
    print(store.recall("when do we release?").memories[0].content)
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from wellkept.errors import Conflict, Forbidden, InvalidInput, NotFound, Unauthorized, Unavailable, WellkeptError

if TYPE_CHECKING:
    from wellkept.api.async_store import AsyncStore, open_async
    from wellkept.api.store import Store, open
    from wellkept.core.encryption import decrypt, encrypt
    from wellkept.domain.links import Association
    from wellkept.operations.channels import NewMessage, Transcript
    from wellkept.operations.get import Memory
    from wellkept.operations.recall import Hit, Recalled
    from wellkept.operations.save import Saved
    from wellkept.operations.timeline import Timeline

__all__ = [
    "Association",
    "AsyncStore",
    "Conflict",
    "Forbidden",
    "Hit",
    "InvalidInput",
    "Memory",
    "NewMessage",
    "NotFound",
    "Recalled",
    "Saved",
    "Store",
    "Timeline",
    "Transcript",
    "Unauthorized",
    "Unavailable",
    "WellkeptError",
    "decrypt",
    "encrypt",
    "open",
    "open_async",
]

# Loaded on first use: hooks and `--help` must not pay for numpy and pydantic.
_MODULES = {
    "Association": "domain.links",
    "AsyncStore": "api.async_store",
    "Hit": "operations.recall",
    "Memory": "operations.get",
    "NewMessage": "operations.channels",
    "Recalled": "operations.recall",
    "Saved": "operations.save",
    "Store": "api.store",
    "Timeline": "operations.timeline",
    "Transcript": "operations.channels",
    "decrypt": "core.encryption",
    "encrypt": "core.encryption",
    "open": "api.store",
    "open_async": "api.async_store",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in _MODULES:
            raise AttributeError(f"module 'wellkept' has no attribute {name!r}")
        return getattr(import_module(f"wellkept.{_MODULES[name]}"), name)
