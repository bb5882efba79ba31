-- The last renaming or merge of each repository's project. A sync repeats it on the other machines.
CREATE TABLE project_moves (
    namespace TEXT NOT NULL,
    identity TEXT NOT NULL,
    target_name TEXT NOT NULL,
    target_identity TEXT NOT NULL,
    moved_at BIGINT NOT NULL,
    PRIMARY KEY (namespace, identity)
) /* sqlite: WITHOUT ROWID */;
