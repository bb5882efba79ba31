"""Rows that map each project name to one repository or directory."""

from dataclasses import dataclass

from wellkept.storage.database import Transaction


@dataclass(frozen=True)
class ProjectAlias:
    """The project of a checkout or of a former origin. For a checkout, its origin and path at its last write."""

    name: str
    origin: str | None = None
    path: str | None = None


def get_identities(tx: Transaction) -> dict[str, str]:
    """Return each project's origin or path, by name."""
    return dict(tx.fetch_rows("SELECT name, identity FROM projects WHERE namespace = :namespace"))


def upsert_project(tx: Transaction, name: str, identity: str) -> None:
    tx.execute(
        """INSERT INTO projects (namespace, name, identity) VALUES (:namespace, :name, :identity)
           ON CONFLICT (namespace, name) DO UPDATE SET identity = excluded.identity""",
        name=name,
        identity=identity,
    )


def get_aliases(tx: Transaction) -> dict[str, ProjectAlias]:
    """Return the aliases of the projects that exist, by checkout id, former origin or merged identity."""
    sql = """SELECT a.alias, a.name, a.origin, a.path FROM project_aliases a
             JOIN projects p ON p.namespace = a.namespace AND p.name = a.name WHERE a.namespace = :namespace"""
    return {key: ProjectAlias(name, origin, path) for key, name, origin, path in tx.fetch_rows(sql)}


def upsert_alias(tx: Transaction, key: str, alias: ProjectAlias) -> None:
    tx.execute(
        """INSERT INTO project_aliases (namespace, alias, name, origin, path)
           VALUES (:namespace, :alias, :name, :origin, :path)
           ON CONFLICT (namespace, alias) DO UPDATE
           SET name = excluded.name, origin = excluded.origin, path = excluded.path""",
        alias=key,
        name=alias.name,
        origin=alias.origin,
        path=alias.path,
    )


def move_identity(tx: Transaction, source: str, target: str) -> None:
    """Map what identifies the project `source` to `target`. If `target` has an identity, the other becomes an alias."""
    identities = get_identities(tx)
    if source not in identities:
        return
    sql = "UPDATE project_aliases SET name = :target WHERE namespace = :namespace AND name = :source"
    tx.execute(sql, source=source, target=target)
    tx.execute("DELETE FROM projects WHERE namespace = :namespace AND name = :source", source=source)
    if target in identities:
        upsert_alias(tx, identities[source], ProjectAlias(target))
    else:
        upsert_project(tx, target, identities[source])


def has_records(tx: Transaction, name: str) -> bool:
    """Return whether any record is in the project `name`. This scans the namespace if none is."""
    return bool(
        tx.fetch_rows("SELECT 1 FROM records WHERE namespace = :namespace AND project = :name LIMIT 1", name=name)
    )
