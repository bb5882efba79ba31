"""Reports what a namespace holds, how it grew, and what is never used."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from itertools import islice
from typing import Literal

from wellkept.core.context import Context
from wellkept.operations.projects import ProjectList, ProjectSummary, summarize_projects
from wellkept.operations.selection import MAX_EXAMPLES, MemorySummary, iter_records, summarize_record
from wellkept.operations.tags import ListTags, list_tags
from wellkept.storage import statistics
from wellkept.storage.selection import RecordFilter, list_matching_seqs
from wellkept.storage.statistics import RecordGroup
from wellkept.text.markdown import format_count
from wellkept.text.tables import format_counts, format_table, sort_counts
from wellkept.timestamps import DAY
from wellkept.validation import Arguments

Interval = Literal["day", "week", "month"]

_MAX_PERIODS = 24
_MAX_TAGS = 50
_MAX_PRINTED_ROWS = 12
_EPOCH = date(1970, 1, 1)


@dataclass(frozen=True)
class GetStats(Arguments):
    pass


@dataclass(frozen=True)
class GrowthPeriod:
    start: date  # In UTC.
    memories: int  # The live ones that were created in this period.
    messages: int
    total_memories: int  # At its end.


@dataclass(frozen=True, kw_only=True)
class Stats:
    memories: int
    messages: int
    offloads: int
    channels: int
    deleted: int
    text_bytes: int
    database_bytes: int | None = None  # Not for a remote caller, as it covers every namespace.
    by_type: Mapping[str, int]
    by_project: Sequence[ProjectSummary]
    by_tag: Mapping[str, int]
    growth_interval: Interval
    growth: Sequence[GrowthPeriod]
    never_used: int
    oldest_never_used: Sequence[MemorySummary]

    def markdown(self) -> str:
        totals = (
            f"{format_count(self.memories, 'memory', 'memories')}, {format_count(self.offloads, 'offload')}, and "
            f"{format_count(self.messages, 'message')} in {format_count(self.channels, 'channel')}. "
            f"{self.deleted:,} deleted.\nSize: {format_size(self.text_bytes)} of text"
            + (f", in a database of {format_size(self.database_bytes)}." if self.database_bytes else ".")
        )
        growth_rows = [(f"{p.memories:+,}", f"{p.messages:+,}", str(p.start)) for p in self.growth[-_MAX_PRINTED_ROWS:]]
        sections = {
            "Types": format_counts(self.by_type),
            "Projects": self.by_project and ProjectList(self.by_project[:_MAX_PRINTED_ROWS]).markdown(),
            "Tags": format_counts(dict(islice(self.by_tag.items(), _MAX_PRINTED_ROWS))),
            "Growth": growth_rows and format_table([("memories", "messages", self.growth_interval), *growth_rows]),
            f"Never recalled: {self.never_used:,}. The oldest": "\n".join(m.markdown() for m in self.oldest_never_used),
        }
        return "\n\n".join([totals, *(f"{heading}:\n{text}" for heading, text in sections.items() if text)])


def get_stats(ctx: Context, request: GetStats) -> Stats:
    ctx.engine.access_counter.flush()
    with ctx.read_transaction() as tx:
        groups = statistics.list_record_groups(tx)
        by_project = summarize_projects(tx, groups)
        unused_seqs = list_matching_seqs(tx, RecordFilter(never_used=True), deleted=False)
        deleted_count, text_bytes = statistics.count_deleted_records(tx), statistics.measure_text_bytes(tx)
        database_bytes = None if ctx.caller.is_remote else statistics.measure_database_bytes(tx)
    kind_counts: Counter[str] = Counter()
    type_counts: Counter[str] = Counter()
    for group in groups:
        kind_counts[group.kind] += group.record_count
        if group.kind == "memory":
            type_counts[group.type] += group.record_count
    interval, growth = _compute_growth(groups, _EPOCH + timedelta(ctx.engine.now() // DAY))
    return Stats(
        memories=kind_counts["memory"],
        messages=kind_counts["message"],
        offloads=kind_counts["offload"],
        channels=sum(project.channels for project in by_project),
        deleted=deleted_count,
        text_bytes=text_bytes,
        database_bytes=database_bytes,
        by_type=sort_counts(type_counts),
        by_project=by_project,
        by_tag=dict(islice(list_tags(ctx, ListTags()).tags.items(), _MAX_TAGS)),
        growth_interval=interval,
        growth=growth,
        never_used=len(unused_seqs),
        oldest_never_used=list(map(summarize_record, iter_records(ctx, unused_seqs[::-1][:MAX_EXAMPLES]))),
    )


def format_size(byte_count: int) -> str:
    for unit, size in (("GB", 10**9), ("MB", 10**6), ("kB", 10**3)):
        if byte_count >= size:
            return f"{byte_count / size:.1f} {unit}"
    return format_count(byte_count, "byte")


def _compute_growth(groups: Sequence[RecordGroup], today: date) -> tuple[Interval, list[GrowthPeriod]]:
    """Use the shortest interval whose latest _MAX_PERIODS periods cover all records, else months."""
    if not groups:
        return "day", []
    first_day = min(group.day for group in groups)
    starts_by_interval: dict[Interval, list[date]] = {
        "day": [today - timedelta(days) for days in range(_MAX_PERIODS)],
        "week": [today - timedelta(today.weekday(), weeks=weeks) for weeks in range(_MAX_PERIODS)],
        "month": [_subtract_months(today, months) for months in range(_MAX_PERIODS)],
    }
    interval: Interval = next(
        (name for name, dates in starts_by_interval.items() if (dates[-1] - _EPOCH).days <= first_day), "month"
    )
    starts = starts_by_interval[interval][::-1]
    start_days = [(start - _EPOCH).days for start in starts]
    counts: Counter[tuple[int, str]] = Counter()  # The index -1 is the time before the first period.
    for group in groups:
        counts[bisect_right(start_days, group.day) - 1, group.kind] += group.record_count
    periods, total = [], counts[-1, "memory"]
    for index in range(max(0, bisect_right(start_days, first_day) - 1), _MAX_PERIODS):
        total += counts[index, "memory"]
        periods.append(GrowthPeriod(starts[index], counts[index, "memory"], counts[index, "message"], total))
    return interval, periods


def _subtract_months(day: date, months: int) -> date:
    """Return the first day of the month that is `months` before that of `day`."""
    year, month_index = divmod(12 * day.year + day.month - 1 - months, 12)
    return date(year, month_index + 1, 1)
