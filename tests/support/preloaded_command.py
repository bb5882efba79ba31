"""What the fork server loads before it forks. It starts no thread that outlives this import."""

import wellkept.api.store
import wellkept.cli.commands
import wellkept.cli.main
import wellkept.http.app
import wellkept.http.server
import wellkept.storage.postgres.database
import wellkept.storage.sqlite.database  # noqa: F401
from wellkept.embedding.loader import create_loaders
from wellkept.settings import DEFAULT_MODEL

for loader in create_loaders(DEFAULT_MODEL, download_timeout=0):
    loader.get_model()
