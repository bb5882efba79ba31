"""Exchanges changes with other machines through a directory that another tool copies between them."""
