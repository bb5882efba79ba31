-- OAuth for /mcp. Only a digest of each secret is stored.

-- A client registers without a key, so its row is in the namespace of the public archive.
CREATE TABLE oauth_clients (
    namespace TEXT NOT NULL,
    id TEXT NOT NULL,
    secret_digest BYTEA,
    created_at BIGINT NOT NULL,
    metadata TEXT NOT NULL,
    PRIMARY KEY (namespace, id)
);

-- One consent: the client acts with the rights of the key. `parameters` is the authorization request, as JSON.
CREATE TABLE oauth_grants (
    namespace TEXT NOT NULL,
    id TEXT NOT NULL,
    key_id TEXT NOT NULL,
    client_id TEXT NOT NULL,
    parameters TEXT NOT NULL,
    PRIMARY KEY (namespace, id)
);

-- `kind` is 'code', 'access' or 'refresh'. A used token stays until it expires, so that reuse is detected.
CREATE TABLE oauth_tokens (
    namespace TEXT NOT NULL,
    digest BYTEA NOT NULL,
    grant_id TEXT NOT NULL,
    kind TEXT NOT NULL,
    expires_at BIGINT NOT NULL,
    used_at BIGINT,
    PRIMARY KEY (namespace, digest)
);
-- A token is presented without its namespace.
CREATE UNIQUE INDEX oauth_tokens_by_digest ON oauth_tokens (digest);
CREATE INDEX oauth_tokens_by_grant ON oauth_tokens (namespace, grant_id);
CREATE INDEX oauth_tokens_by_expiry ON oauth_tokens (namespace, expires_at);
