"""Operations on memories, and the default tools."""

from wellkept.api.operation import Operation, Tool
from wellkept.extraction.save import SaveRequest, handle_save
from wellkept.operations.delete import Delete, Restore, delete_record, restore_record
from wellkept.operations.get import Get, get_memory
from wellkept.operations.offload import Offload, offload_text
from wellkept.operations.recall import Recall, recall_memories
from wellkept.operations.share import Share, share_memory
from wellkept.operations.timeline import GetTimeline, get_timeline
from wellkept.operations.update import Update, update_memory

SAVE = Operation(
    "save",
    SaveRequest,
    handle_save,
    "POST /v1/memories",
    writes=True,
    doc="Save a memory. Saving the same text again corroborates it; saving to its topic_key revises it.",
)
RECALL = Operation(
    "recall",
    Recall,
    recall_memories,
    "POST /v1/recall",
    writes=False,
    is_search=True,
    doc="Search memories and messages by meaning, words and links, or list saved memories.",
)
GET = Operation(
    "get",
    Get,
    get_memory,
    "GET /v1/memories/{memory_id}",
    writes=False,
    doc="Read a memory, message or offload, with its links.",
)
UPDATE = Operation(
    "update",
    Update,
    update_memory,
    "PATCH /v1/memories/{memory_id}",
    writes=True,
    doc="Change a memory. The old version is kept.",
)
DELETE = Operation(
    "delete",
    Delete,
    delete_record,
    "DELETE /v1/memories/{memory_id}",
    writes=True,
    doc="Hide a memory or message everywhere. `restore` undoes this, unless it is purged.",
)
RESTORE = Operation(
    "restore",
    Restore,
    restore_record,
    "POST /v1/memories/{memory_id}/restore",
    writes=True,
    doc="Restore a deleted memory or message.",
)
TIMELINE = Operation(
    "timeline",
    GetTimeline,
    get_timeline,
    "GET /v1/memories/{memory_id}/timeline",
    writes=False,
    doc="List a memory's versions and the memories most related to it.",
)
SHARE = Operation(
    "share",
    Share,
    share_memory,
    "POST /v1/memories/{memory_id}/share",
    writes=True,
    doc="Give a memory a URL that needs no key, or revoke that URL.",
)
OFFLOAD = Operation(
    "offload",
    Offload,
    offload_text,
    "POST /v1/offloads",
    writes=True,
    doc="Store a large text whole. It is found by its title and synopsis.",
)

SAVE_TOOL = Tool(
    "memory_save",
    SAVE,
    "Save something worth knowing in later conversations: a fact, decision, preference, goal or lesson. "
    "One thing a call. Secrets are masked. A memory that it replaces is superseded automatically.",
    (
        *("content", "memory_type", "importance", "source", "channel_id", "associations"),
        *("title", "tags", "scope", "project", "topic_key", "extract"),
    ),
    always_load=True,
)
RECALL_TOOL = Tool(
    "memory_recall",
    RECALL,
    "Search saved memories and past conversations by meaning, words and links. Use it before asking the user "
    "something that they may have said before. relevance_score is the probability that a hit answers.",
    (
        *("query", "max_results", "min_score", "memory_type", "mode", "sort_by", "tags", "done"),
        *("project", "channel", "after", "before", "as_of"),
    ),
    fixed={"include_extra": False},
    always_load=True,
)
GET_TOOL = Tool(
    "memory_get",
    GET,
    "Read one memory or offload in full with its links, or a message with its neighbours. Long content is paged.",
    ("memory_id", "version", "offset"),
    fixed={"paged": True},
)
UPDATE_TOOL = Tool(
    "memory_update",
    UPDATE,
    "Correct or extend a memory, change its links, or mark a goal or todo done. The old version is kept. "
    "To undo a wrong supersession, link the two as 'compatible_with'.",
    (
        "memory_id",
        "content",
        "append",
        "title",
        "tags",
        "memory_type",
        "importance",
        "associations",
        "scope",
        "done",
    ),
)
DELETE_TOOL = Tool(
    "memory_delete",
    DELETE,
    "Forget a memory or message that is wrong or unwanted. The user can restore it.",
    ("memory_id", "reason"),
    destructive=True,
)
TIMELINE_TOOL = Tool("memory_timeline", TIMELINE, "Show how a memory changed, and the memories most related to it.")
OFFLOAD_TOOL = Tool(
    "memory_offload",
    OFFLOAD,
    "Store a large text (a log, diff or document) whole, to free your context. Returns an id and a synopsis.",
    ("content", "title"),
)
TOOLS = (SAVE_TOOL, RECALL_TOOL, GET_TOOL, UPDATE_TOOL, DELETE_TOOL, TIMELINE_TOOL, OFFLOAD_TOOL)
