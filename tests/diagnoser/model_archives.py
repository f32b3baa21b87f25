"""Helpers that read and write the members of model files without the library's checks."""

import io
import json
import zipfile
from pathlib import Path

import numpy as np

from faultsift.models import archive

FIXTURE_ROOT = Path(__file__).parent
STORED_MODELS = sorted(FIXTURE_ROOT.glob("v*/*.fsm"))


def read_expected_verdicts(model_path):
    """Return the input file of a stored model, and the verdicts that it gave when saved."""
    documents = [json.loads(path.read_text()) for path in model_path.parent.glob("expected*.json")]
    [entry] = [document[model_path.stem] for document in documents if model_path.stem in document]
    return model_path.parent / entry["input"], entry["verdicts"]


def read_members(path):
    with zipfile.ZipFile(path) as zip_file:
        return {name: zip_file.read(name) for name in zip_file.namelist()}


def read_header(path):
    return json.loads(read_members(path)["header.json"])


def write_members(path, members, *, update_checksum=True):
    """Write a model file. A valid checksum lets a test reach the checks that follow it."""
    if update_checksum:
        contents = [content for name, content in members.items() if name != "sha256.txt"]
        members = members | {"sha256.txt": archive._compute_checksum(contents)}
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as zip_file:
        for name, content in members.items():
            zip_file.writestr(name, content)
    return path


def copy_with_header(source, destination, header):
    members = read_members(source) | {"header.json": json.dumps(header).encode()}
    return write_members(destination, members)


def encode_npy(array):
    np.save(stream := io.BytesIO(), array)
    return stream.getvalue()
