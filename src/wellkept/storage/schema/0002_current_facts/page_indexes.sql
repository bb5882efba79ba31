-- For the Deleted page, which would otherwise scan every message.
CREATE INDEX records_by_deletion ON records (namespace, deleted_at, seq) WHERE deleted_at IS NOT NULL;
