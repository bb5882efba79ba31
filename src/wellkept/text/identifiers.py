"""Masks secrets in identifiers, such as topic keys and channel ids, without making distinct ones equal."""

import hashlib

from wellkept.domain.constraints import MAX_NAME_CHARACTERS
from wellkept.text.secrets import Masker

_DIGEST_LENGTH = 10


def mask_identifier(identifier: str, masker: Masker | None = None) -> str:
    """Return `identifier` as it is stored: unchanged, or masked and followed by a short digest of the original.

    A lookup must apply this to its argument. `masker` records the kinds of secret found.
    """
    masked = (masker or Masker()).text(identifier, is_identifier=True)
    if masked == identifier:
        return identifier
    suffix = _compute_suffix(identifier)
    return masked[: MAX_NAME_CHARACTERS - len(suffix)] + suffix


def is_masked_identifier(identifier: str) -> bool:
    return identifier[:-_DIGEST_LENGTH].endswith(" #")


def is_original_of(identifier: str, masked_identifier: str) -> bool:
    return masked_identifier.endswith(_compute_suffix(identifier))


def mask_project_name(name: str, masker: Masker | None = None) -> str:
    """As `mask_identifier`, for project names, which are lower case."""
    masked = mask_identifier(name, masker)
    return name if masked == name else masked.lower()


def _compute_suffix(identifier: str) -> str:
    return f" #{hashlib.sha256(identifier.encode(errors='replace')).hexdigest()[:_DIGEST_LENGTH]}"
