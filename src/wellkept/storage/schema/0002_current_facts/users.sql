-- The id of each end user, in that user's own namespace.
CREATE TABLE end_users (
    namespace TEXT PRIMARY KEY,
    id TEXT NOT NULL
) /* sqlite: WITHOUT ROWID */;
