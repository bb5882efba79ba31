"""Migrates a database to this release's format.

A migration is a directory `schema/NNNN_name`, and its number is the format version. Released ones never change. Its
steps run in name order, in one transaction:

- `NAME.sql` is a script. The text of a comment such as `/* sqlite: … */` runs on that database only.
- `NAME.py` defines `apply_migration(tx)`. `tx` holds the lock of the whole store and can be used for any namespace.
- `NAME.sqlite.sql`, `NAME.postgres.py` and the like run on that database only.
"""

import importlib.util
import re
from pathlib import Path

from wellkept.errors import Unavailable
from wellkept.storage.database import Database, Transaction

SCHEMA_DIRECTORY = Path(__file__).parent / "schema"


def apply_migrations(database: Database, schema: Path = SCHEMA_DIRECTORY) -> None:
    """Each migration commits together with its record. Any number of processes may race to do this."""
    migrations = sorted(directory for directory in schema.iterdir() if directory.name[:4].isdigit())
    with database.read_global() as tx:
        version = _get_supported_version(tx, len(migrations))
    if version == len(migrations):
        return
    with database.allow_migration():
        for number, directory in enumerate(migrations[version:], start=version + 1):
            with database.write_global() as tx:
                if _get_supported_version(tx, len(migrations)) < number:
                    _apply_migration(tx, number, directory)


def get_format_version(tx: Transaction) -> int:
    return int(tx.fetch_value("SELECT max(version) FROM migrations")) if tx.has_table("migrations") else 0


def list_shared_tables() -> list[str]:
    """The tables that both databases have alike, which hold all of a store but its passages."""
    files = (file for file in sorted(SCHEMA_DIRECTORY.glob("*/*.sql")) if len(file.suffixes) == 1)
    return [name for file in files for name in re.findall(r"CREATE TABLE (\w+)", file.read_text(encoding="utf-8"))]


def _get_supported_version(tx: Transaction, latest_version: int) -> int:
    version = get_format_version(tx)
    if version > latest_version:
        raise Unavailable(
            f"This store has format {version}, and this wellkept knows up to {latest_version}. Upgrade wellkept."
        )
    return version


def _apply_migration(tx: Transaction, number: int, directory: Path) -> None:
    tx.execute_script("CREATE TABLE IF NOT EXISTS migrations (version INTEGER PRIMARY KEY, name TEXT NOT NULL)")
    for path in sorted(directory.iterdir()):
        if path.suffixes[:-1] not in ([], [f".{tx.dialect}"]):
            continue
        if path.suffix == ".sql":
            tx.execute_script(re.sub(rf"/\* {tx.dialect}: (.*?) \*/", r"\1", path.read_text(encoding="utf-8")))
        elif path.suffix == ".py":
            _run_python_step(tx, path)
    tx.execute("INSERT INTO migrations (version, name) VALUES (:number, :name)", number=number, name=directory.name)


def _run_python_step(tx: Transaction, path: Path) -> None:
    spec = importlib.util.spec_from_file_location(f"wellkept_migration_{path.parent.name}_{path.stem}", path)
    assert spec is not None and spec.loader is not None
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    module.apply_migration(tx)
