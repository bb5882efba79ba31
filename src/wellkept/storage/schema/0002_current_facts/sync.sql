-- The identity under which a namespace writes to a sync directory. `generation` and `token` are those of its manifest.
CREATE TABLE sync_identities (
    namespace TEXT PRIMARY KEY,
    machine TEXT NOT NULL,
    fingerprint TEXT NOT NULL,
    generation BIGINT NOT NULL,
    token TEXT NOT NULL
) /* sqlite: WITHOUT ROWID */;

-- The seqs that are in this machine's files, or have changed since the last sync. Triggers count the changes.
CREATE TABLE sync_records (
    namespace TEXT NOT NULL,
    seq BIGINT NOT NULL,
    change_count BIGINT NOT NULL,
    is_published INTEGER NOT NULL,
    PRIMARY KEY (namespace, seq)
) /* sqlite: WITHOUT ROWID */;
CREATE INDEX sync_records_changed ON sync_records (namespace, seq, change_count) WHERE change_count > 0;

-- The other machines, each with the token of its last manifest that was received completely.
CREATE TABLE sync_peers (
    namespace TEXT NOT NULL,
    machine TEXT NOT NULL,
    token TEXT NOT NULL,
    PRIMARY KEY (namespace, machine)
) /* sqlite: WITHOUT ROWID */;

CREATE TABLE sync_received_files (
    namespace TEXT NOT NULL,
    machine TEXT NOT NULL,
    name TEXT NOT NULL,
    has_unresolved_links INTEGER NOT NULL,
    PRIMARY KEY (namespace, machine, name)
) /* sqlite: WITHOUT ROWID */;
