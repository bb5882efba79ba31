"""Converts files to the native format, and imports them into a store."""
