"""One sync: chooses this machine's identity, receives the other machines' changes, and publishes its own."""

import secrets
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from filelock import FileLock, Timeout

from wellkept.core.capture import capture_all_prompts
from wellkept.core.context import Context
from wellkept.directory_sync.files import MachineDirectory, ManifestHeader, get_namespace_directory, list_machines
from wellkept.directory_sync.publisher import publish_changes
from wellkept.directory_sync.receiver import Receiver
from wellkept.domain.results import MessageResult
from wellkept.errors import Forbidden, LockBusy, Unavailable
from wellkept.storage import sync_state
from wellkept.storage.sync_state import Identity
from wellkept.text.markdown import format_count

_LOCK_FILE = "sync.lock"


@dataclass(frozen=True, kw_only=True)
class Synced(MessageResult):
    machine: str
    path: str  # This machine's subdirectory.
    other_machines: Sequence[str]
    sent: int
    added: int
    revised: int  # Including deletions and restorations.
    erased: int  # Purged on another machine.
    pending: int  # Received, but not embedded yet.
    incomplete_files: Sequence[str]  # Still being copied, or damaged. The next sync tries them again.
    problems: Sequence[str]  # Invalid lines.
    warnings: Sequence[str]
    message: str = ""


def sync_directory(ctx: Context, directory: Path, *, defer_embed: bool) -> Synced:
    """Sync the caller's namespace. A sync that is interrupted at any point is completed by the next."""
    if ctx.caller.read_only:
        raise Forbidden("This API key is read-only. Use one that can write.")
    home = ctx.engine.settings.home
    try:
        home.mkdir(mode=0o700, parents=True, exist_ok=True)
        with FileLock(home / _LOCK_FILE, timeout=ctx.lock_timeout):
            result = _exchange_changes(ctx, directory, defer_embed=defer_embed)
    except Timeout:
        raise LockBusy("Another sync of this store is still running. Try again when it has ended.") from None
    except OSError as error:
        raise Unavailable(
            f"{error.filename or directory} cannot be used: {error.strerror}. Fix that and run the sync again; "
            "nothing was lost."
        ) from None
    finally:
        ctx.flush_changes()
    result = replace(result, warnings=tuple(ctx.warnings))
    return replace(result, message="\n".join(_describe_result(result)))


def _exchange_changes(ctx: Context, directory: Path, *, defer_embed: bool) -> Synced:
    with ctx.read_transaction() as tx:
        stored_identity, fingerprint = sync_state.get_identity(tx), sync_state.get_fingerprint(tx)
        peer_tokens = sync_state.get_peer_tokens(tx)
    # After the first sync, a missing parent is more likely a volume that is not mounted.
    directory.mkdir(mode=0o700, parents=stored_identity is None, exist_ok=True)
    namespace_directory = get_namespace_directory(directory, ctx.caller.namespace)
    namespace_directory.mkdir(mode=0o700, exist_ok=True)
    machines = list_machines(namespace_directory)

    identity, is_manifest_current = _choose_identity(stored_identity, fingerprint, namespace_directory)
    if stored_identity and identity != stored_identity:
        ctx.warnings.append(
            f"This store is a copy of machine {stored_identity.machine}, so it syncs as a new machine. If the "
            f"original is no longer used, delete {namespace_directory / stored_identity.machine} and sync again."
        )
    # A machine whose files are gone may have been the only one to publish some records.
    is_full_sync = not is_manifest_current or not peer_tokens.keys() <= {identity.machine, *machines}
    if is_full_sync:
        peer_tokens = {}
        with ctx.write_transaction() as tx:
            sync_state.reset_progress(tx, keep_published=identity == stored_identity)
            sync_state.set_identity(tx, identity)

    other_machines = [machine for machine in machines if machine != identity.machine]
    receiver = Receiver(ctx, namespace_directory, identity.machine, defer_embed)
    if not is_manifest_current and identity.machine in machines:  # The files may have what a restored store lacks.
        receiver.receive_machine(identity.machine, None)
        receiver.incomplete_paths.clear()  # They are rewritten below.
    for machine in other_machines:
        receiver.receive_machine(machine, peer_tokens.get(machine))
    if not defer_embed:  # Only the machine that stored a prompt captures its memories.
        capture_all_prompts(ctx)
    own_directory = MachineDirectory(namespace_directory, identity.machine)
    try:
        sent_count = publish_changes(ctx, own_directory, identity, rewrite_all=is_full_sync)
    finally:
        if receiver.erased_count:
            ctx.remove_erased_data(thorough=True)
    return Synced(
        machine=identity.machine,
        path=str(own_directory.path),
        other_machines=tuple(other_machines),
        sent=sent_count,
        added=receiver.added_count,
        revised=receiver.revised_count,
        erased=receiver.erased_count,
        pending=receiver.pending_count,
        incomplete_files=tuple(map(str, receiver.incomplete_paths)),
        problems=tuple(receiver.problems),
        warnings=(),
    )


def _choose_identity(stored: Identity | None, fingerprint: str, namespace_directory: Path) -> tuple[Identity, bool]:
    """Return the identity to write under, and whether its manifest is the last one that this store wrote."""
    if stored and stored.fingerprint == fingerprint:
        header = MachineDirectory(namespace_directory, stored.machine).read_header()
        if not (header and _is_from_other_store(header, stored)):
            return stored, header is not None and (header.generation, header.token) == (stored.generation, stored.token)
    return Identity(secrets.token_hex(8), fingerprint), False


def _is_from_other_store(header: ManifestHeader, identity: Identity) -> bool:
    """Detects a clone of a whole disk, whose fingerprint is the same, and a database file that was rolled back."""
    return header.generation >= identity.generation and header.token != identity.token


def _describe_result(result: Synced) -> Iterator[str]:
    yield (
        f"Synced with {format_count(len(result.other_machines), 'other machine')}: sent "
        f"{format_count(result.sent, 'record')}, added {result.added:,}, changed {result.revised:,} and erased "
        f"{result.erased:,}. This machine's files are in {result.path}."
    )
    if result.pending:
        yield f"`wellkept reindex` embeds the {format_count(result.pending, 'pending record')}."
    if result.incomplete_files:
        yield (
            f"Skipped {format_count(len(result.incomplete_files), 'file')} that the directory lacks or has only in "
            f"part, such as {result.incomplete_files[0]}. Sync again when copying has finished."
        )
    yield from result.warnings
