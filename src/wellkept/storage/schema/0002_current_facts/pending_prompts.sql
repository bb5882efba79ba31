-- Captured prompts whose lasting statements have yet to be saved as memories.
CREATE TABLE pending_prompts (
    namespace TEXT NOT NULL,
    seq BIGINT NOT NULL,
    PRIMARY KEY (namespace, seq)
) /* sqlite: WITHOUT ROWID */;
