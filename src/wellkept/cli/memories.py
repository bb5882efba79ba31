"""Commands for memories and channels."""

import sys
from dataclasses import replace
from typing import Any

import click

from wellkept.api.store import Store
from wellkept.cli.briefing import capture_and_brief
from wellkept.cli.commands import Arguments, OperationCommand, read_argument_from_stdin
from wellkept.cli.confirmation import YES_OPTION, has_filters, run_confirmed
from wellkept.compat.pastepile import Paste
from wellkept.core.encryption import decrypt, encrypt
from wellkept.errors import InvalidInput
from wellkept.operations.get import Memory
from wellkept.text.markdown import derive_title

_ENCRYPT_OPTION = click.Option(
    ["--encrypt"], is_flag=True, help="Encrypt locally, with a key that is only in the memory's URL."
)
_RAW_OPTION = click.Option(["--raw"], is_flag=True, help="Print only the content, unmodified.")
_CHANNEL_OPTION = click.Option(["--channel"], help="A whole channel, by its id or name, instead of a memory.")
timeline_command = OperationCommand("timeline", Store.timeline)
share_command = OperationCommand("share", Store.share)
offload_command = OperationCommand(
    "offload",
    Store.offload,
    run=lambda store, arguments: store.offload(**read_argument_from_stdin(arguments, "content", exact=True)),
    help="Store CONTENT, or standard input, whole. It is found by its title and synopsis.",
)
channels_command = OperationCommand("channels", Store.channels)
append_command = OperationCommand(
    "append",
    Store.append,
    run=lambda store, arguments: store.append(
        **read_argument_from_stdin(arguments, "content", required="messages" not in arguments)
    ),
    help="Add CONTENT, or standard input, to CHANNEL as a message.",
)

brief_command = OperationCommand("brief", Store.brief, run=capture_and_brief)


def _run_save(store: Store, arguments: Arguments) -> Any:
    arguments = read_argument_from_stdin(arguments, "content")
    if not arguments.pop("encrypt"):
        return store.save(**arguments)
    arguments["content"], key = encrypt(arguments["content"])
    saved = store.save(encrypted=True, **arguments)
    return replace(
        saved, url=f"{saved.url}#{key}", message=f"{saved.message} Keep the URL: it has the only copy of the key."
    )


def _run_get(store: Store, arguments: Arguments) -> Any:
    location, _, key = arguments.get("memory_id", "").partition("#")
    raw = arguments.pop("raw")
    memory: Memory | Paste
    if "/s/" in location:
        memory = store.pastepile_get(location, version=arguments.get("version"), password=arguments.get("password"))
    else:
        memory = store.get(**arguments | {"memory_id": location.rpartition("/")[2]})
    if key:
        content = decrypt(memory.content, key)
        memory = replace(memory, content=content, title=derive_title(content), seal=None)
    return memory.content if raw else memory


def _run_update(store: Store, arguments: Arguments) -> Any:
    return store.update(
        **read_argument_from_stdin(
            read_argument_from_stdin(arguments, "content", required=False), "append", required=False
        )
    )


def _run_delete(store: Store, arguments: Arguments) -> Any:
    if _is_bulk_request(arguments):
        return run_confirmed(store.delete_many, arguments)
    del arguments["yes"]
    if "channel" in arguments:
        arguments.pop("reason", None)
        return store.delete_channel(**arguments)
    return store.delete(*arguments.pop("memory_ids"), **arguments)


def _run_restore(store: Store, arguments: Arguments) -> Any:
    if _is_bulk_request(arguments):  # Restoring loses nothing, so a script is not asked.
        return run_confirmed(store.restore_many, arguments | {"yes": arguments["yes"] or not sys.stdin.isatty()})
    if "channel" in arguments:
        return store.restore_channel(arguments["channel"])
    return store.restore(*arguments["memory_ids"])


def _is_bulk_request(arguments: Arguments) -> bool:
    if ("channel" in arguments) == ("memory_ids" in arguments or has_filters(arguments)):
        raise InvalidInput("Give either ids, filters such as --tag, or --channel.")
    return has_filters(arguments) or len(arguments.get("memory_ids", ())) > 1


save_command = OperationCommand(
    "save",
    Store.save,
    run=_run_save,
    options=[_ENCRYPT_OPTION],
    omit=["encrypted"],
    help="Save CONTENT, or standard input, as a memory.",
)
get_command = OperationCommand(
    "get",
    Store.get,
    run=_run_get,
    options=[_RAW_OPTION],
    help="Read a memory, message or offload, by its id or its URL.",
)
update_command = OperationCommand(
    "update",
    Store.update,
    run=_run_update,
    help="Change a memory. The old version is kept. `--content -` and `--append -` read standard input.",
)
delete_command = OperationCommand(
    "delete",
    Store.delete_many,
    run=_run_delete,
    options=[_CHANNEL_OPTION, YES_OPTION],
    help="Hide memories or messages everywhere, by ids or filters. `restore` undoes this, unless they are purged. "
    "With filters or several ids, it shows the count and asks.",
)
restore_command = OperationCommand(
    "restore",
    Store.restore_many,
    run=_run_restore,
    options=[_CHANNEL_OPTION, YES_OPTION],
    help="Restore deleted memories or messages, by ids or filters.",
)
