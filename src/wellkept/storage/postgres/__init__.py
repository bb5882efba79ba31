"""Storage in PostgreSQL with pgvector. A process has no state between transactions except its connections."""
