"""Fetches the models and builds their graphs, which the servers and hooks under test would not wait for."""

from wellkept.embedding.loader import create_loaders
from wellkept.settings import DEFAULT_MODEL

if __name__ == "__main__":
    for loader in create_loaders(DEFAULT_MODEL, download_timeout=3600):
        if loader.get_model() is None:
            raise SystemExit(f"The tests cannot run, as {loader.error_message}.")
