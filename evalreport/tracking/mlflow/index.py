"""The index of a run's reports.

MLflow has no transactions, so each entry has tags of its own, and concurrent writers never
overwrite each other's entries. The UI hides tags with the prefix `mlflow.`.
"""

import contextlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

import msgspec

from evalreport.tracking.location import ArtifactLocation

TAG_PREFIX = "mlflow.evalreport."
_ENTRY_PREFIX = f"{TAG_PREFIX}index."
# Superseded entries that are retained, so that a concurrent writer can still detect a conflict.
_RETAINED_ENTRY_COUNT = 2


@dataclass(frozen=True)
class LoggedValues:
    """What the run displays while an entry is current."""

    metrics: dict[str, float]
    tags: dict[str, str | None]
    """None for a tag that must be absent."""
    description: str


@dataclass(frozen=True)
class IndexEntry:
    """One upload of a report or a leaderboard."""

    id: str
    name: str
    step: int | None
    metric_step: int
    """The step of its metrics. For a report with no step, it exceeds every earlier step."""
    sequence: int
    """Milliseconds since 1970, and greater than that of every entry that the writer saw."""
    generation: int = 0
    """Incremented when the current report's files are lost, so that a lower step can succeed it."""
    is_committed: bool = False
    """Whether all its files are uploaded."""
    report_digest: str | None = None
    """Of its report.json. None for a leaderboard."""
    model_id: str | None = None
    input_digest: str | None = None
    """From the plug-in: identifies the model or prediction table, and the data set."""
    test_set: str | None = None
    metric_timestamps: tuple[int, ...] = ()
    """Of the points that its writer logged. They distinguish a user's point under the same key."""
    values: LoggedValues | None = field(default=None, compare=False)
    """Stored in separate tags, which are deleted once the entry is superseded."""

    @property
    def location(self) -> ArtifactLocation:
        """The name and step under which the report's files are stored."""
        return ArtifactLocation(self.name, self.step)

    @property
    def precedence(self) -> tuple[int, int, int, str]:
        """The sort key by which the current report of a name is the greatest."""
        return self.generation, self.metric_step, self.sequence, self.id


def encode_entry(entry: IndexEntry, max_tag_length: int) -> dict[str, str]:
    """Return the tags of `entry`, with its values first, split to fit `max_tag_length`."""
    key = _ENTRY_PREFIX + entry.id
    values = msgspec.json.encode(entry.values).decode() if entry.values else ""
    # A store may strip the whitespace at either end of a part.
    values = values.replace(" ", "\\u0020")
    tags = {
        f"{key}.{part_index}": values[start : start + max_tag_length]
        for part_index, start in enumerate(range(0, len(values), max_tag_length))
    }
    header = {name: value for name, value in vars(entry).items() if name != "values"}
    return tags | {key: msgspec.json.encode(header).decode()}


def _decode_entry(key: str, tags: Mapping[str, str]) -> IndexEntry:
    """Decode the entry in the tag `key`, with its values from `key`.0, `key`.1 and so on."""
    parts: list[str] = []
    while (part := tags.get(f"{key}.{len(parts)}")) is not None:
        parts.append(part)
    header = msgspec.json.decode(tags[key], type=dict)
    with contextlib.suppress(msgspec.DecodeError):  # The parts are deleted one at a time.
        header["values"] = msgspec.json.decode("".join(parts))
    return msgspec.convert(header, IndexEntry)


class ReportIndex:
    """The entries in a snapshot of a run's tags, in order of `sequence`."""

    def __init__(self, tags: Mapping[str, str]) -> None:
        """Decode the index entries in `tags`, and skip any whose header is malformed."""
        self._tag_keys: dict[str, list[str]] = {}
        entries = []
        for key in sorted(key for key in tags if key.startswith(_ENTRY_PREFIX)):
            entry_id, _, part_index = key.removeprefix(_ENTRY_PREFIX).partition(".")
            self._tag_keys.setdefault(entry_id, []).append(key)
            if not part_index:
                with contextlib.suppress(msgspec.DecodeError):  # The file store is not atomic.
                    entries.append(_decode_entry(key, tags))
        self.entries = sorted(entries, key=lambda entry: (entry.sequence, entry.id))

    @property
    def names(self) -> list[str]:
        """The distinct report names, in the order of the entries."""
        return list(dict.fromkeys(entry.name for entry in self.entries))

    def list_entries(self, name: str) -> list[IndexEntry]:
        """Return the committed and pending entries of the report `name`."""
        return [entry for entry in self.entries if entry.name == name]

    def list_pending(self, name: str) -> list[IndexEntry]:
        """Return the uncommitted entries of the report `name`."""
        return [entry for entry in self.list_entries(name) if not entry.is_committed]

    def list_stored(self, name: str) -> list[IndexEntry]:
        """Return the latest committed entry of each of the name's directories."""
        committed = (entry for entry in self.list_entries(name) if entry.is_committed)
        return list({entry.step: entry for entry in committed}.values())

    def get_stored(self, location: ArtifactLocation) -> IndexEntry | None:
        """Return the entry of the report that is stored at `location`, or None."""
        entries = self.list_stored(location.name)
        return next((entry for entry in entries if entry.step == location.step), None)

    def get_current(self, name: str) -> IndexEntry | None:
        """Return the stored entry of `name` with the highest precedence, or None."""
        return max(self.list_stored(name), key=lambda entry: entry.precedence, default=None)

    def would_become_current(self, entry: IndexEntry) -> bool:
        """Return whether committing `entry` would make it the current report of its name.

        It would if there is no current entry, or if it has that entry's step or a higher
        precedence.
        """
        current = self.get_current(entry.name)
        return (
            current is None or current.step == entry.step or entry.precedence > current.precedence
        )

    def is_incomplete(self, name: str) -> bool:
        """Return whether an upload that would become the name's current report is unfinished."""
        return any(map(self.would_become_current, self.list_pending(name)))

    def list_tag_keys(self, entries: Iterable[IndexEntry]) -> list[str]:
        """Return the keys of the entries' tags, each header before its values."""
        return [key for entry in entries for key in self._tag_keys.get(entry.id, ())]

    def list_obsolete_tag_keys(self, name: str) -> list[str]:
        """Return the tags to delete, so that the index does not grow with every step.

        The current entry is kept whole. Of the others, the headers of those that link a stored
        report to a model are kept, and those of the latest few.
        """
        current, stored = self.get_current(name), self.list_stored(name)
        superseded = [e for e in self.list_entries(name) if e.is_committed and e != current]
        obsolete_keys = []
        for entry in superseded:
            is_retained = entry in superseded[-_RETAINED_ENTRY_COUNT:] or (
                entry in stored and bool(entry.model_id or entry.input_digest)
            )
            obsolete_keys += self.list_tag_keys([entry])[1 if is_retained else 0 :]
        return obsolete_keys
