"""Rows that record the last renaming or merge of each repository's project."""

from dataclasses import dataclass

from wellkept.storage import projects
from wellkept.storage.database import Transaction


@dataclass(frozen=True, order=True)
class ProjectMove:
    """Of two moves of one project, the greater holds."""

    moved_at: int
    identity: str
    target_name: str
    target_identity: str  # Equal to `identity` for a renaming.


def list_moves(tx: Transaction) -> list[ProjectMove]:
    sql = "SELECT moved_at, identity, target_name, target_identity FROM project_moves WHERE namespace = :namespace"
    return sorted(ProjectMove(*row) for row in tx.fetch_rows(sql))


def upsert_move(tx: Transaction, move: ProjectMove) -> None:
    tx.execute(
        """INSERT INTO project_moves (namespace, identity, target_name, target_identity, moved_at)
           VALUES (:namespace, :identity, :target_name, :target_identity, :moved_at)
           ON CONFLICT (namespace, identity) DO UPDATE SET target_name = excluded.target_name,
               target_identity = excluded.target_identity, moved_at = excluded.moved_at""",
        **vars(move),
    )


def record_move(tx: Transaction, source: str, target: str) -> None:
    """Call this before `projects.move_identity`. A project that has only a name moves with its records alone."""
    identities = projects.get_identities(tx)
    if identity := identities.get(source):
        moved_at = max([tx.now, *(move.moved_at + 1 for move in list_moves(tx))])
        upsert_move(tx, ProjectMove(moved_at, identity, target, identities.get(target, identity)))
