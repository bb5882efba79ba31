"""Operations that inspect and reorganize a store."""

from wellkept.api.operation import Operation
from wellkept.operations import bulk_changes, duplicates, merge, projects, stats, tags
from wellkept.operations.selection import Selection

STATS = Operation(
    "stats",
    stats.GetStats,
    stats.get_stats,
    "GET /v1/stats",
    writes=False,
    doc="Count the memories by type, project and tag, and report their size, growth and use.",
)
LIST_PROJECTS = Operation(
    "list_projects",
    projects.ListProjects,
    projects.list_projects,
    "GET /v1/projects",
    writes=False,
    doc="List the projects, with their counts and repositories.",
)
RENAME_PROJECT = Operation(
    "rename_project",
    projects.RenameProject,
    projects.rename_project,
    "POST /v1/projects/rename",
    writes=True,
    doc="Rename a project, with its channels and files. Its repository then saves under the new name.",
)
MERGE_PROJECTS = Operation(
    "merge_projects",
    projects.MergeProjects,
    projects.merge_projects,
    "POST /v1/projects/merge",
    writes=True,
    doc="Move a project's memories, channels and files into another. Both repositories then save there.",
)
LIST_TAGS = Operation(
    "list_tags",
    tags.ListTags,
    tags.list_tags,
    "GET /v1/tags",
    writes=False,
    doc="List the tags, with the number of memories that have each.",
)
RENAME_TAG = Operation(
    "rename_tag",
    tags.RenameTag,
    tags.rename_tag,
    "POST /v1/tags/rename",
    writes=True,
    doc="Rename a tag on every memory.",
)
DELETE_MANY = Operation(
    "delete_many",
    bulk_changes.DeleteMany,
    bulk_changes.delete_many,
    "POST /v1/bulk/delete",
    writes=True,
    doc="Delete memories by their ids, or all that match the filters. `restore_many` undoes this, unless it purges.",
)
RESTORE_MANY = Operation(
    "restore_many",
    Selection,
    bulk_changes.restore_many,
    "POST /v1/bulk/restore",
    writes=True,
    doc="Restore deleted memories by their ids, or all that match the filters.",
)
TAG_MANY = Operation(
    "tag_many",
    bulk_changes.TagMany,
    bulk_changes.tag_many,
    "POST /v1/bulk/tag",
    writes=True,
    doc="Add or remove tags on memories given by their ids, or on all that match the filters.",
)
MOVE_MANY = Operation(
    "move_many",
    bulk_changes.MoveMany,
    bulk_changes.move_many,
    "POST /v1/bulk/move",
    writes=True,
    doc="Move memories to a project or the global tier, by their ids, or all that match the filters.",
)
DUPLICATES = Operation(
    "duplicates",
    duplicates.FindDuplicates,
    duplicates.find_duplicates,
    "GET /v1/duplicates",
    writes=False,
    is_search=True,
    doc="Propose groups of memories that say the same, also in other words. `merge` joins a group.",
)
MERGE = Operation(
    "merge",
    merge.Merge,
    merge.merge_memories,
    "POST /v1/merge",
    writes=True,
    doc="Merge memories into the first, which gets the others' tags, links and history. The others are deleted.",
)
