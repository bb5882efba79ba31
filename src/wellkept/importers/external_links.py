"""The origins that identify notes and entities across imports, and the links between them."""

import hashlib
from pathlib import PurePath

from wellkept.text.json_values import JsonDict
from wellkept.validation import normalize_choice

# Not `updates`: "the job updates the index" does not mean that the index is superseded.
_PRESERVED_RELATIONS = ("part_of", "caused_by", "result_of", "contradicts")


def compute_origin(path: PurePath, name: str = "") -> str:
    """Return a digest of `path` and `name`: paths can be long, and a server does not need them."""
    return hashlib.sha256(f"{path}\0{name}".encode(errors="surrogatepass")).hexdigest()


def parse_relation(relation_text: str) -> str:
    name = normalize_choice(relation_text).removeprefix("is_")
    return name if name in _PRESERVED_RELATIONS else "related_to"


def build_link_line(source: str, relation: str, target: str) -> JsonDict:
    return {"from_origin": source, "to_origin": target, "relation_type": relation}
