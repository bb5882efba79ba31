"""The knowledge graph of MCP's reference memory server. Each entity becomes a memory, and each relation a link."""

from collections import defaultdict
from dataclasses import dataclass, field

from wellkept.errors import InvalidInput
from wellkept.importers.external_links import build_link_line, compute_origin, parse_relation
from wellkept.importers.parse_results import NumberedValues, ParseFailure
from wellkept.importers.sources import Source
from wellkept.text.json_values import JsonDict, coerce_id, coerce_label, coerce_object, coerce_text, parse_timestamp
from wellkept.text.normalization import normalize_text

MAX_GRAPH_BYTES = 50 * 1024 * 1024  # An entity's lines can be anywhere, so the whole file is in memory.


@dataclass
class _Entity:
    line: int = 0
    entity_types: dict[str, None] = field(default_factory=dict)
    observations: dict[str, None] = field(default_factory=dict)
    relations: dict[tuple[str, str], None] = field(default_factory=dict)


def matches_format(entry: JsonDict) -> bool:
    return (entry.get("type") == "entity" and "name" in entry) or (entry.get("type") == "relation" and "from" in entry)


def read_graph(source: Source, values: NumberedValues) -> NumberedValues:
    if source.size > MAX_GRAPH_BYTES:
        raise InvalidInput(f"The graph has {source.size:,} bytes, and the limit is {MAX_GRAPH_BYTES:,}. Split it.")
    entities: dict[str, _Entity] = defaultdict(_Entity)
    for number, value in values:
        entry = coerce_object(value)
        name, subject, target = (normalize_text(coerce_id(entry.get(key))) for key in ("name", "from", "to"))
        if entry.get("type") == "entity" and name:
            entity, observations = entities[name], entry.get("observations")
            entity.entity_types[coerce_label(entry.get("entityType"), 100)] = None
            observation_list = observations if isinstance(observations, list) else [observations]
            entity.observations |= dict.fromkeys(filter(None, map(coerce_id, observation_list)))
        elif entry.get("type") == "relation" and subject and target:
            entity = entities[subject]  # A relation is kept even if neither entity is defined.
            entity.relations[coerce_text(entry.get("relationType")) or "related to", target] = None
        else:
            failure = ParseFailure("The line is neither an entity with 'name' nor a relation with 'from' and 'to'.")
            yield number, value if isinstance(value, ParseFailure) else failure
            continue
        entity.line = entity.line or number
    for name, entity in entities.items():
        yield entity.line, _build_memory(source, name, entity)
    for name, entity in entities.items():
        for relation, target in entity.relations:
            if target in entities:
                ends = compute_origin(source.path, name), compute_origin(source.path, target)
                yield entity.line, build_link_line(ends[0], parse_relation(relation), ends[1])


def _build_memory(source: Source, name: str, entity: _Entity) -> JsonDict:
    entity_types = [entity_type for entity_type in entity.entity_types if entity_type]
    relations = (f"{name} {relation.replace('_', ' ')} {target}" for relation, target in entity.relations)
    heading = f"{name} ({', '.join(entity_types)})" if entity_types else name
    return {
        "content": "\n".join([heading, *(f"- {text}" for text in (*entity.observations, *relations))]),
        "title": coerce_label(name),
        "tags": entity_types,
        "ref": coerce_label(name),
        "origin": compute_origin(source.path, name),
        "source": "MCP memory server",
        "timestamp": parse_timestamp(source.mtime),
    }
