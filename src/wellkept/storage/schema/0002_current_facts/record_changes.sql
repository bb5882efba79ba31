-- The key under which the title and content of a burn-after-read memory are encrypted.
ALTER TABLE records ADD COLUMN burn_key TEXT;

-- When each part last changed. A merge with another store's copy keeps the later change.
ALTER TABLE records ADD COLUMN changed_at TEXT NOT NULL DEFAULT '{}';
ALTER TABLE channels ADD COLUMN renamed_at BIGINT;
ALTER TABLE channels ADD COLUMN restored_at BIGINT;

-- A row without a row in `links` records that the link was removed.
CREATE TABLE link_changes (
    namespace TEXT NOT NULL,
    source BIGINT NOT NULL,
    target BIGINT NOT NULL,
    relation TEXT NOT NULL,
    changed_at BIGINT NOT NULL,
    PRIMARY KEY (namespace, source, target, relation)
) /* sqlite: WITHOUT ROWID */;
CREATE INDEX link_changes_by_target ON link_changes (namespace, target);
