"""The result of mem0's `get_all`, saved as JSON."""

from collections.abc import Iterator

from wellkept.domain.users import check_user_id
from wellkept.errors import InvalidInput
from wellkept.importers.parse_results import UserLine
from wellkept.text.json_values import JsonDict, coerce_id, coerce_label, coerce_object, coerce_text, parse_timestamp

_OWNER_KEYS = ("user_id", "agent_id", "app_id", "run_id", "actor_id")


def convert_memory(item: JsonDict) -> Iterator[JsonDict]:
    if not (content := coerce_text(item.get("memory"))):
        raise InvalidInput("The item has no text in 'memory'. Add the text, or remove the item.")
    id_, categories = coerce_id(item.get("id")), item.get("categories")
    created, updated = (parse_timestamp(item.get(key)) or item.get(key) for key in ("created_at", "updated_at"))
    line = {
        "content": content,
        "timestamp": created,
        "updated_at": updated,
        "stated_at": updated,
        "ref": id_,
        "origin": id_ and f"mem0 {id_} {created}",
        "source": "mem0",
        "tags": [coerce_label(name, 100) for name in categories] if isinstance(categories, list) else [],
        "extra": coerce_object(item.get("metadata")) | {key: item[key] for key in _OWNER_KEYS if item.get(key)},
    }
    user = item.get("user_id")
    yield line if user in (None, "") else UserLine(line, check_user_id(str(user) if type(user) is int else user))
