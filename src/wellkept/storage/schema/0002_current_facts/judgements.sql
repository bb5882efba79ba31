-- For an automatic link: the judge's probability that one of the two memories replaces the other.
ALTER TABLE links ADD COLUMN confidence DOUBLE PRECISION NOT NULL DEFAULT 0;

-- Pairs of similar memories that the judge has yet to read.
CREATE TABLE pending_pairs (
    namespace TEXT NOT NULL,
    source BIGINT NOT NULL,
    target BIGINT NOT NULL,
    cosine DOUBLE PRECISION NOT NULL,
    PRIMARY KEY (namespace, source, target)
) /* sqlite: WITHOUT ROWID */;
CREATE INDEX pending_pairs_by_target ON pending_pairs (namespace, target);
