"""Identification of a file's format from its first bytes."""

import re
from pathlib import Path

#: The usual suffix of each readable format, by signature.
_READABLE = {
    rb"RIF[FX]....WAVE|RF64|fLaC|riff.\x91\xcf\x11|FORM....AIF": ".wav",
    rb"MATLAB \d": ".mat",
    rb"\x89HDF": ".h5",
    rb"\x93NUMPY": ".npy",
    rb"TDSm": ".tdms",
    rb"MDF     |UnFinMF ": ".mf4",
    rb"(\xef\xbb\xbf)?LabVIEW Measurement": ".lvm",
    rb"    -1 *\r?\n +\d+[ b\r\n]": ".uff",
    rb'(\xef\xbb\xbf)?\s*(\[\s*)?\{\s*"': ".json",
    rb"PAR1": ".parquet",
    rb"\x1f\x8b": ".gz",
}
_UNREADABLE = {
    rb"PK\x03\x04": "a zip archive",
    rb"7z\xbc\xaf|Rar!|BZh|\xfd7zXZ|\x28\xb5\x2f\xfd": "a compressed archive",
    rb"%PDF": "a PDF document",
    rb"\x89PNG|\xff\xd8\xff|GIF8": "an image",
    rb"ID3|\xff[\xf2\xf3\xfb]|OggS|....ftyp": "lossy audio or video",
    rb"SQLite format": "an SQLite database",
    rb"ARROW1": "an Arrow or Feather file",
    rb"CDF[\x01\x02\x05]": "a classic netCDF file",
    rb"\x80[\x02-\x05]": "a Python pickle",
    rb"\xd0\xcf\x11\xe0": "an Office document",
}
_HEAD_BYTES = 512


def find_format_suffix(path: Path) -> str | None:
    """Return the usual suffix of the readable format that the content of `path` has."""
    return _match_signature(_read_head(path), _READABLE)


def describe_binary_format(path: Path) -> str | None:
    """Return why the content of `path` is not text, with a remedy, or ``None`` if it may be."""
    head = _read_head(path)
    if (suffix := _match_signature(head, _READABLE)) and suffix not in (".lvm", ".uff", ".json"):
        is_nested = suffix == path.suffix.lower() == ".gz"
        return None if is_nested else f"has the content of a {suffix} file. Give it that extension."
    name = _match_signature(head, _UNREADABLE)
    is_utf16 = head.startswith((b"\xff\xfe", b"\xfe\xff"))
    if not name and (is_utf16 or len(re.findall(rb"[\x01-\x08\x0e-\x19\x1c-\x1f]", head)) < 3):
        return None
    return (
        f"is {name or 'in a binary format'}, which is not read. Unpack it, or export it as WAV, "
        "CSV, MAT, HDF5, TDMS, MDF, UFF, NumPy or Parquet."
    )


def _read_head(path: Path) -> bytes:
    with path.open("rb") as stream:
        return stream.read(_HEAD_BYTES)


def _match_signature(head: bytes, values: dict[bytes, str]) -> str | None:
    return next((value for key, value in values.items() if re.match(key, head, re.DOTALL)), None)
