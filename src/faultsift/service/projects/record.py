"""The content of ``project.json``. Every field name here is stored."""

from collections import Counter
from collections.abc import Iterable
from typing import Annotated, Literal

from pydantic import Field

from faultsift.io import FileSource
from faultsift.io.options import DEFAULT_ENCODING
from faultsift.service import limits
from faultsift.service.facts import RecordingFacts
from faultsift.service.fields import OptionalText, RequestModel, Text, TypedNumber, TypedPercentage
from faultsift.settings import Settings

FORMAT_VERSION = 2
#: The input mode of a project of recordings.
RECORDINGS_MODE = "folders"

Name = Annotated[str, Field(max_length=1100)]
TrainingState = Literal["idle", "waiting", "running", "done", "failed", "cancelled"]


class MetadataOverrides(RequestModel):
    """User-entered metadata for one recording, which overrides its directory and manifest."""

    label: OptionalText = None
    unit: OptionalText = None
    rate: TypedNumber = None
    rpm: TypedNumber = None
    bearing: OptionalText = None
    channel: OptionalText = None


class ProjectSettings(RequestModel):
    """All user-editable settings of a project."""

    name: Text = "Untitled"
    #: The input mode: ``table:NAME``, or any other text for recordings. Empty until there is data.
    reading: Name = ""
    encoding: Text = DEFAULT_ENCODING
    #: By recording key. Only explicitly set fields take effect.
    facts: dict[Name, MetadataOverrides] = Field({}, max_length=4 * limits.MAX_PROJECT_FILES)
    label_column: Text = ""
    unit_column: Text = ""
    recipe: Name = "auto"
    healthy: Text = ""
    hold_out: Text = ""
    max_escape_rate: TypedPercentage = None


class StoredFile(Settings):
    """A recording or table of a project."""

    #: What its directories or its correction said when it was added.
    facts: RecordingFacts = RecordingFacts()
    #: How often its content was replaced.
    revision: int = 0


class ProjectRecord(Settings):
    """A project's settings, and the facts of its files as they were when each was added."""

    format: int = Field(1, le=FORMAT_VERSION)
    choices: ProjectSettings
    simulated: bool = False
    #: The state and error message of the latest training job.
    state: TrainingState = "idle"
    message: str = ""
    files: dict[str, StoredFile] = Field({})
    #: For each manifest, oldest first: the facts that it gave, by recording key.
    manifests: dict[str, dict[str, RecordingFacts]] = Field({})
    #: The model version in use. ``None`` selects the latest.
    active_version: int | None = None

    @property
    def table_name(self) -> str | None:
        """The file whose rows are the cases, or ``None`` for a project of recordings."""
        if not self.choices.reading:  # A table with a ``file`` column looks like a manifest.
            return next(iter(self.manifests), None)
        kind, _, name = self.choices.reading.partition(":")
        is_stored = name in self.files or name in self.manifests
        return name if kind == "table" and is_stored else None

    def resolve_recordings(self) -> dict[str, RecordingFacts]:
        """Return the facts by recording key: each file's, then the manifests', then the user's."""
        recordings: dict[str, RecordingFacts] = {}
        for rows in self.manifests.values():
            for key, facts in rows.items():
                base = recordings.get(key, self.files[parse_file_name(key)].facts)
                recordings[key] = base.merge(facts)
        all_facts = [*recordings.values(), *(file.facts for file in self.files.values())]
        listed = {name for facts in all_facts for name, _ in facts.extra_parts}
        listed.update(map(parse_file_name, recordings))
        recordings |= {
            f"{name}|1": file.facts for name, file in self.files.items() if name not in listed
        }
        return {key: facts.merge(self.choices.facts.get(key)) for key, facts in recordings.items()}


def parse_file_name(key: str) -> str:
    """Return the file name in a recording `key` of the form ``NAME|NUMBER``."""
    return key.partition("|")[0]


def collect_facts(sources: Iterable[FileSource]) -> dict[str, RecordingFacts]:
    """Return the facts of `sources` by key. A manifest may list a file once for each channel."""
    name_counts: Counter[str] = Counter()
    facts = {}
    for source in sources:
        name_counts[source.name] += 1
        facts[f"{source.name}|{name_counts[source.name]}"] = RecordingFacts.from_source(source)
    return facts
