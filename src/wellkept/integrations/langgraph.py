"""A LangGraph store. Each item is a memory whose content is the item's value, as JSON."""

import asyncio
import json
import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any

from wellkept.api.async_store import AsyncStore
from wellkept.api.store import Store
from wellkept.errors import InvalidInput
from wellkept.operations.documents import Document, DocumentChange
from wellkept.text.secrets import Masker

try:
    from langgraph.store import base
except ModuleNotFoundError as error:
    raise ImportError("WellkeptStore needs LangGraph. Run `pip install 'wellkept[langgraph]'`.") from error

_ROOT = "langgraph"
_EQUALITY_OPERATORS = {"$eq": operator.eq, "$ne": operator.ne}
_ORDER_OPERATORS = {"$gt": operator.gt, "$gte": operator.ge, "$lt": operator.lt, "$lte": operator.le}


class WellkeptStore(base.BaseStore):
    """Keeps LangGraph's items in `store`. A search with a query uses wellkept's model, so it needs no index config."""

    def __init__(self, store: Store | AsyncStore) -> None:
        self._store = store.get_sync_store() if isinstance(store, AsyncStore) else store

    def batch(self, ops: Iterable[base.Op]) -> list[base.Result]:
        """As in LangGraph's own stores, the reads of a batch do not see its writes. The writes commit together."""
        ops = list(ops)
        changes = [_to_change(op) for op in ops if isinstance(op, base.PutOp)]
        results = [self._read(op) for op in ops]
        if changes:
            self._store.write_documents(changes)
        return results

    async def abatch(self, ops: Iterable[base.Op]) -> list[base.Result]:
        return await asyncio.to_thread(self.batch, list(ops))

    def _read(self, op: base.Op) -> base.Result:
        match op:
            case base.GetOp():
                documents = self._store.read_documents(paths=[(_ROOT, *op.namespace, op.key)]).documents
                return base.Item(**_get_item_fields(documents[0])) if documents else None
            case base.SearchOp():
                return [base.SearchItem(**_get_item_fields(d), score=d.relevance_score) for d in self._search(op)]
            case base.ListNamespacesOp():
                return self._list_namespaces(op)
            case base.PutOp():
                return None
        raise InvalidInput(f"Unknown store operation {type(op).__name__}.")

    def _search(self, op: base.SearchOp) -> Sequence[Document]:
        read, prefix = self._store.read_documents, (_ROOT, *op.namespace_prefix)
        if not op.filter:
            return read(prefix=prefix, query=op.query, limit=op.limit, offset=op.offset).documents
        paths = [
            document.path
            for document in read(prefix=prefix).documents
            if _has_fields(_decode_value(document), op.filter)
        ]
        return read(paths=paths, query=op.query, limit=op.limit, offset=op.offset).documents

    def _list_namespaces(self, op: base.ListNamespacesOp) -> list[tuple[str, ...]]:
        namespaces = {tuple(document.path[1:-1]) for document in self._store.read_documents(prefix=[_ROOT]).documents}
        matching = {
            namespace[: op.max_depth]
            for namespace in namespaces
            if all(_meets_condition(namespace, condition) for condition in op.match_conditions or ())
        }
        return sorted(matching)[op.offset : op.offset + op.limit]


def _to_change(op: base.PutOp) -> DocumentChange:
    content = None if op.value is None else _encode_value(op.value)
    return DocumentChange((_ROOT, *op.namespace, op.key), content, ranked=op.index is not False)


def _encode_value(value: Mapping[str, Any]) -> str:
    """Secrets are masked field by field, so that the store's own masking leaves valid JSON."""
    masker = Masker()
    try:
        content = masker.text(json.dumps(masker.json(dict(value)), ensure_ascii=False))
        json.loads(content)
    except json.JSONDecodeError:
        raise InvalidInput("The value has a secret that cannot be masked within one field. Remove it.") from None
    except (TypeError, ValueError, RecursionError) as error:
        raise InvalidInput(f"The value cannot be stored as JSON: {error}.") from None
    return content


def _decode_value(document: Document) -> dict[str, Any]:
    with suppress(ValueError, RecursionError):
        if isinstance(value := json.loads(document.content), dict):
            return value
    return {"content": document.content}  # Someone has edited the memory into plain text.


def _get_item_fields(document: Document) -> dict[str, Any]:
    return {
        "namespace": tuple(document.path[1:-1]),
        "key": document.path[-1],
        "value": _decode_value(document),
        "created_at": document.created_at,
        "updated_at": document.updated_at,
    }


def _meets_condition(namespace: tuple[str, ...], condition: base.MatchCondition) -> bool:
    length = len(condition.path)
    labels = namespace[:length] if condition.match_type == "prefix" else namespace[len(namespace) - length :]
    return len(namespace) >= length and all(
        pattern in ("*", label) for pattern, label in zip(condition.path, labels, strict=True)
    )


def _has_fields(value: Mapping[str, Any], patterns: Mapping[str, Any]) -> bool:
    return all(_matches_pattern(value.get(name), pattern) for name, pattern in patterns.items())


def _matches_pattern(value: Any, pattern: Any) -> bool:
    if isinstance(pattern, dict) and any(name.startswith("$") for name in pattern):
        return all(_apply_operator(name, value, operand) for name, operand in pattern.items())
    if isinstance(pattern, dict):
        return isinstance(value, dict) and _has_fields(value, pattern)
    if isinstance(pattern, list | tuple):
        return (
            isinstance(value, list)
            and len(value) == len(pattern)
            and all(map(_matches_pattern, value, pattern, strict=True))
        )
    return bool(value == pattern)


def _apply_operator(name: str, value: Any, operand: Any) -> bool:
    """An order comparison is numeric, and false for a field that is missing or no number."""
    compare: Callable[[Any, Any], Any] | None = _EQUALITY_OPERATORS.get(name)
    if compare:
        return bool(compare(value, operand))
    if name not in _ORDER_OPERATORS:
        supported = ", ".join([*_EQUALITY_OPERATORS, *_ORDER_OPERATORS])
        raise InvalidInput(f"Unsupported filter operator {name[:80]!r}. Use {supported}.")
    try:
        bound = float(operand)
    except TypeError, ValueError:
        raise InvalidInput(f"The filter operator {name} needs a number, not {str(operand)[:80]!r}.") from None
    with suppress(TypeError, ValueError):
        return bool(_ORDER_OPERATORS[name](float(value), bound))
    return False
