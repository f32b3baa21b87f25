"""Public data sets: download, checksum verification and manifests."""

import csv
import hashlib
import io
import logging
import math
import threading
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from fnmatch import fnmatchcase
from importlib import resources
from pathlib import Path, PurePosixPath

from faultsift import progress
from faultsift.checks import check_choice
from faultsift.csv_output import write_csv
from faultsift.errors import InputError, ReadError
from faultsift.files import PathLike, check_output, open_atomic

#: Number of retries after a failed download.
_MAX_RETRIES = 2
#: The speed at each load from 0 to 3 hp, for files without an RPM variable.
_NOMINAL_RPM = (1797, 1772, 1750, 1730)
_BEARINGS = {"DE": "6205", "FE": "6203"}
_METER_ARCHIVE = "ultrasonic+flowmeter+diagnostics.zip"
#: SHA-256 of each table without its carriage returns.
_METER_CHECKSUMS = {
    "Meter A": "d9007c0c0f519620bbe00676816b74b08aa92fc7cc0432e7b808486254108c47",
    "Meter B": "97e54ce97b59c17035d43e11211246f9e43722015c3ea295a7da3fb40bcf8a47",
    "Meter C": "e5020485effe89888724d18ded78590749458729897210c81f94d1bf4c6d5e7a",
    "Meter D": "1bea9d5d0a809490cc0a4e3030ed8e8072314892d5a82b40e2027173758d19c5",
}
#: Far larger than any member of the flow meter archive. Larger members are skipped.
_MAX_MEMBER_BYTES = 2**24
_CHECKSUM_ADVICE = (
    "The expected checksums come from public copies, so the publisher's file may differ. "
    "Retry, or accept the file with --no-verify."
)


@contextmanager
def _suppress_info_logs(logger: logging.Logger) -> Iterator[None]:
    """Drop this thread's records below WARNING inside the block, without changing the level."""
    thread_id = threading.get_ident()

    def is_kept(record: logging.LogRecord) -> bool:
        return record.levelno >= logging.WARNING or threading.get_ident() != thread_id

    logger.addFilter(is_kept)
    try:
        yield
    finally:
        logger.removeFilter(is_kept)


@dataclass(frozen=True)
class _Downloader:
    """Downloads the files that are missing in `directory` from `base_url`."""

    directory: Path
    base_url: str
    verify: bool

    def fetch_file(self, name: str, sha256: str | None = None) -> Path:
        """Return the path of `name`, downloading it unless it exists and matches `sha256`."""
        import pooch

        registry = {name: sha256 if self.verify else None}
        cache = pooch.Pooch(self.directory, self.base_url, registry, retry_if_failed=_MAX_RETRIES)
        try:
            with _suppress_info_logs(pooch.get_logger()):
                return Path(cache.fetch(name))
        except OSError as error:
            raise ReadError(
                f"{self.base_url}{name} could not be downloaded: {str(error)[:200]}. Run the "
                f"command again to resume, or copy that file to {self.directory}."
            ) from error
        except ValueError as error:
            raise ReadError(
                f"{self.base_url}{name} does not have the expected checksum, and was discarded. "
                + _CHECKSUM_ADVICE
            ) from error


@dataclass(frozen=True)
class PublicDataset:
    """A published data set."""

    description: str
    credit: str
    base_url: str
    megabytes: int
    #: The options that ``faultsift train`` needs for this data set.
    train_options: str
    #: Downloads the files, and returns the manifests or tables to train on.
    prepare: Callable[[_Downloader], list[Path]]


def download(
    name: str, folder: PathLike | None = None, *, mirror: str | None = None, verify: bool = True
) -> list[Path]:
    """Download a public data set, and return its manifests or tables.

    Files that exist in `folder` (default: ``./NAME``) are verified and not downloaded again.
    `mirror` is a base URL that serves the same files as the publisher's.
    """
    dataset = PUBLIC_DATASETS[check_choice("The data set", name, PUBLIC_DATASETS)]
    if mirror is not None and not mirror.startswith(("http://", "https://")):
        raise InputError(f"The mirror {mirror!r} must start with http:// or https://.")
    directory = Path(folder or name)
    check_output(directory / "CREDIT.md")
    base_url = (mirror or dataset.base_url).rstrip("/") + "/"
    paths = dataset.prepare(_Downloader(directory, base_url, verify))
    with open_atomic(directory / "CREDIT.md") as stream:
        stream.write(f"{dataset.description}\n\nBy {dataset.credit}. From {base_url}\n".encode())
    return [directory / path.name for path in paths]


def _prepare_cwru(downloader: _Downloader) -> list[Path]:
    text = resources.files(__package__).joinpath("cwru.csv").read_text("utf-8")
    entries = list(csv.DictReader(text.splitlines()))
    faulty_rows, drive_end_rows = [], []
    for index, entry in enumerate(entries):
        progress.report_progress("Downloading", index, len(entries))
        number, label, end, size, load, sha256 = entry.values()
        path = downloader.fetch_file(f"{number}.mat", sha256 or None)
        is_healthy = label == "normal"
        # The publisher's 99.mat also contains the channels of recording 98.
        channel = f"X{number:0>3}_DE_time" if is_healthy else f"*_{end}_time"
        rpm = _read_cwru_rpm(path, channel) or _NOMINAL_RPM[int(load)]
        unit = label if is_healthy else f"{end.lower()}_{label}_{size:0>3}"
        rate_hz = 48_000 if is_healthy else 12_000
        row = (path.name, label, unit, rate_hz, round(rpm), channel, _BEARINGS[end], size, load)
        faulty_rows += [row] * (not is_healthy)
        drive_end_rows += [row] * (end == "DE")
    header = ("file", "label", "unit", "rate", "rpm", "channel", "bearing", "size", "load")
    manifests = {"bearings.csv": faulty_rows, "drive-end-with-healthy.csv": drive_end_rows}
    for name, rows in manifests.items():
        if not (downloader.directory / name).exists():  # The user may have edited it.
            write_csv(downloader.directory / name, header, rows)
    return [downloader.directory / name for name in manifests]


def _read_cwru_rpm(path: Path, channel_pattern: str) -> float | None:
    """Return the speed stored in a CWRU file, if any. The file must have a matching channel."""
    from scipy.io import loadmat

    advice = "Delete it, and run the command again."
    try:
        variables = loadmat(path, squeeze_me=True)
        speeds = {float(value) for name, value in variables.items() if name.endswith("RPM")}
    except Exception as error:  # SciPy raises many exception types for a corrupt file.
        raise ReadError(f"{path} is not a valid MAT file: {error}. {advice}") from error
    if not any(fnmatchcase(name, channel_pattern) for name in variables):
        raise ReadError(f"{path} has no variable that matches {channel_pattern!r}. {advice}")
    return speeds.pop() if len(speeds) == 1 and 0 < min(speeds) < math.inf else None


def _prepare_flow_meters(downloader: _Downloader) -> list[Path]:
    path = downloader.fetch_file(_METER_ARCHIVE)
    try:
        members = dict(_extract_tables(path.read_bytes()))
        tables = {name: members[name] for name in _METER_CHECKSUMS}
    except (zipfile.BadZipFile, KeyError) as error:
        raise ReadError(
            f"{path} is not an archive of the four meters' tables. "
            "Delete it, and run the command again."
        ) from error
    for name, table in tables.items():
        if (
            downloader.verify
            and hashlib.sha256(table.replace(b"\r", b"")).hexdigest() != _METER_CHECKSUMS[name]
        ):
            raise ReadError(
                f"{name} in {path} does not have the expected checksum. {_CHECKSUM_ADVICE}"
            )
    for name, table in tables.items():
        if not (downloader.directory / name).exists():
            with open_atomic(downloader.directory / name) as stream:
                stream.write(table)
    return [downloader.directory / name for name in tables]


def _extract_tables(content: bytes, *, is_nested: bool = False) -> Iterator[tuple[str, bytes]]:
    """Yield the name and content of each meter table in a ZIP archive or one nested in it."""
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        for member in archive.infolist():
            name = PurePosixPath(member.filename).name
            if member.file_size > _MAX_MEMBER_BYTES or name.startswith("."):
                continue
            if name in _METER_CHECKSUMS:
                yield name, archive.read(member)
            elif name.endswith(".zip") and not is_nested:
                yield from _extract_tables(archive.read(member), is_nested=True)


PUBLIC_DATASETS = {
    "cwru": PublicDataset(
        description=(
            "Motor bearings with seeded faults: 97 recordings of 18 bearings, and 4 healthy."
        ),
        credit="the Case Western Reserve University Bearing Data Center",
        base_url="https://engineering.case.edu/sites/default/files/",
        megabytes=320,
        train_options="",
        prepare=_prepare_cwru,
    ),
    "flow-meters": PublicDataset(
        description="Diagnostic readings of four liquid ultrasonic flow meters, as feature tables.",
        credit="Gyamfi, Brusey, Hunt and Gaura, in the UCI Machine Learning Repository",
        base_url="https://archive.ics.uci.edu/static/public/433/",
        megabytes=1,
        train_options="--label last",
        prepare=_prepare_flow_meters,
    ),
}
