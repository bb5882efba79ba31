"""Converts between links in the store and wikilinks in files."""

import re
from collections.abc import Sequence
from dataclasses import replace
from posixpath import basename, dirname

from wellkept.core.change_tracking import track_link_changes
from wellkept.core.context import Context
from wellkept.domain.records import Link
from wellkept.file_sync.file_format import FILE_MISSING_REASON, FileSnapshot, Wikilink
from wellkept.storage import files, links, records
from wellkept.storage.database import Transaction
from wellkept.text.secrets import Masker
from wellkept.validation import parse_uuid

_ID_SUFFIX = re.compile(r"(?:^|-)([0-9a-f]{8})(?:(?:-[0-9a-f]{4}){4}[0-9a-f]{8})?$")
_UNLINKABLE_CHARACTER = re.compile(r"[\[\]|#^`]")


def is_explicit_link(link: Link, *, outgoing: bool) -> bool:
    """Files omit automatic links, which are derived from the text."""
    return link.outgoing == outgoing and not link.automatic


def build_wikilinks(
    tx: Transaction, record_links: Sequence[Link], old_snapshot: FileSnapshot
) -> list[tuple[Wikilink, int]]:
    """Return the wikilinks for a memory's file, each with its target's seq.

    A link of `old_snapshot` to a missing file stays, so that a branch switch changes no file of the work tree.
    """
    explicit_links = [link for link in record_links if is_explicit_link(link, outgoing=True)]
    target_seqs = {link.other_seq for link in explicit_links}
    names = {seq: _get_link_name(tx, row.path) for seq, row in files.get_by_seqs(tx, target_seqs).items()}
    wikilinks = [
        (Wikilink(link.relation, names.get(link.other_seq) or link.other_id, link.weight), link.other_seq)
        for link in explicit_links
    ]
    old_links = old_snapshot.links
    former_targets = records.get_by_seqs(tx, {seq for wikilink, seq in old_links if wikilink.target} - target_seqs)
    hidden_seqs = {seq for seq, target in former_targets.items() if target.delete_reason == FILE_MISSING_REASON}
    return wikilinks + [(wikilink, seq) for wikilink, seq in old_links if seq in hidden_seqs]


def apply_wikilinks(
    tx: Transaction, seq: int, path: str, wikilinks: Sequence[Wikilink], snapshot: FileSnapshot, *, removes_links: bool
) -> FileSnapshot:
    """Store the links that a file has gained since `snapshot` and, if `removes_links`, remove those that it lost."""
    known_seqs = {wikilink.target: target_seq for wikilink, target_seq in snapshot.links}
    existing_seqs = records.get_by_seqs(tx, set(known_seqs.values())).keys()
    file_links: dict[tuple[str, int], Wikilink] = {}
    linked_seqs, unresolved_links, erased_links = {seq}, [], []
    for wikilink in wikilinks:
        known_seq = known_seqs.get(wikilink.target)
        target_seq = known_seq if known_seq in existing_seqs else _resolve_link_target(tx, wikilink.target, path)
        if target_seq is None:
            if not wikilink.is_inline and (erased_seq := known_seq or _find_erased_target(tx, wikilink.target)):
                erased_links.append((wikilink, erased_seq))  # The store lacks it, so the next write removes it.
            else:
                unresolved_links.append(wikilink._replace(target=Masker().text(wikilink.target)))
        elif target_seq != seq and not (wikilink.is_inline and target_seq in linked_seqs):
            file_links[wikilink.relation, target_seq] = wikilink
            linked_seqs.add(target_seq)
    old_weights = {(wikilink.relation, target_seq): wikilink.weight for wikilink, target_seq in snapshot.links}
    with track_link_changes(tx, seq):
        if removes_links:
            for relation, target_seq in old_weights.keys() - file_links.keys():
                links.remove_link(tx, seq, target_seq, relation)
        for (relation, target_seq), wikilink in file_links.items():
            if old_weights.get((relation, target_seq)) != wikilink.weight:
                links.upsert_link(tx, seq, target_seq, relation, wikilink.weight)
    resolved_links = [(wikilink, target_seq) for (_, target_seq), wikilink in file_links.items()]
    return replace(snapshot, links=resolved_links + erased_links, unresolved_links=unresolved_links)


def resolve_pending_links(ctx: Context) -> None:
    """Store the links whose targets were created after the linking files were read."""
    with ctx.read_transaction() as tx:
        resolvable_seqs = [
            row.seq
            for row in files.list_with_unresolved_links(tx)
            if any(
                _resolve_link_target(tx, wikilink.target, row.path or "")
                for wikilink in FileSnapshot.from_json(row.file_snapshot).unresolved_links
            )
        ]
    if not resolvable_seqs:
        return
    with ctx.write_transaction() as tx:
        for row in files.get_by_seqs(tx, records.get_by_seqs(tx, resolvable_seqs)).values():
            if row.path and row.file_snapshot:
                snapshot = FileSnapshot.from_json(row.file_snapshot)
                wikilinks = [*(wikilink for wikilink, _ in snapshot.links), *snapshot.unresolved_links]
                wikilinks.sort(key=lambda wikilink: wikilink.is_inline)
                snapshot = apply_wikilinks(tx, row.seq, row.path, wikilinks, snapshot, removes_links=False)
                has_unresolved_links = int(bool(snapshot.unresolved_links))
                files.upsert_file(
                    tx, row._replace(file_snapshot=snapshot.to_json(), has_unresolved_links=has_unresolved_links)
                )


def _get_link_name(tx: Transaction, path: str | None) -> str | None:
    """Return the shortest name by which Obsidian resolves `path`, or None if no wikilink can name it."""
    if path is None:
        return None
    name = (basename(path) if len(files.find_by_name(tx, path)) == 1 else path)[: -len(".md")]
    return None if _UNLINKABLE_CHARACTER.search(name) or name != name.strip() else name


def _resolve_link_target(tx: Transaction, name: str, source_path: str) -> int | None:
    """Return the seq of the record whose file is called `name`, or whose id `name` ends with."""
    suffix = f"/{name}.md".casefold()

    def rank_path(path: str) -> tuple[bool, bool]:
        folded_path = f"/{path}".casefold()
        return folded_path.endswith(suffix) or suffix.endswith(folded_path), dirname(path) == dirname(source_path)

    if rows := files.find_by_name(tx, suffix):
        return max(rows, key=lambda row: rank_path(row.path or "")).seq
    prefix = _extract_id_prefix(name)
    matches = records.find_by_id_prefix(tx, prefix) if prefix else []
    return matches[0].seq if len(matches) == 1 else None


def _find_erased_target(tx: Transaction, name: str) -> int | None:
    prefix = _extract_id_prefix(name)
    return files.find_erased_seq(tx, prefix) if prefix else None


def _extract_id_prefix(name: str) -> str | None:
    return parse_uuid(name) or (match[1] if (match := _ID_SUFFIX.search(name)) else None)
