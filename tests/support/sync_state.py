"""Describes stores and sync directories in forms that tests can compare."""

_LOCAL_FIELDS = ("access_count", "last_accessed", "receipts", "version", "removed_links", "project_identity")


def list_contents(store):
    """Return the content of each live record."""
    return sorted(line["content"] for line in store.export() if "content" in line and "deleted_at" not in line)


def list_explicit_links(store):
    return {
        (*(line["id"], link["target_id"])[:: -1 if link.get("incoming") else 1], link.get("relation_type"))
        for line in store.export()
        for link in line.get("links", ())
        if not link.get("automatic")
    }


def get_state(store):
    """Return all that must be equal in stores that have converged."""
    records = {
        line["id"]: {name: value for name, value in line.items() if name not in (*_LOCAL_FIELDS, "links")}
        | {"versions": sorted((version["timestamp"], version["content"]) for version in line.get("versions", ()))}
        for line in store.export()
        if "id" in line
    }
    return records, list_explicit_links(store)


def read_files(directory):
    return {path.relative_to(directory): path.read_bytes() for path in directory.rglob("*") if path.is_file()}
