"""The manual's examples run, page by page, in an empty directory.

Python blocks run in one namespace, and so do the ``faultsift`` lines of shell blocks. A block
below a comment ``<!-- file: NAME -->`` is written to that file.
"""

import inspect
import re
import shlex
from dataclasses import is_dataclass
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r"^(?:<!-- file: (\S+) -->\n+)?```(\w*)\n(.*?)^```", re.DOTALL | re.MULTILINE)


def iter_examples(page):
    for file, language, text in BLOCK.findall(page.read_text("utf-8")):
        if file or language == "python":
            yield file or language, text
        elif language == "sh":
            lines = text.replace("\\\n", " ").splitlines()
            yield from (("command", line) for line in lines if line.startswith("faultsift "))


PAGES = [
    page
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if any(iter_examples(page))
]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_manual_examples_run(page, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "__main__"}
    for kind, text in iter_examples(page):
        if kind == "python":
            exec(compile(text, page.name, "exec"), namespace)
        elif kind == "command":
            command, _, target = text.partition(" > ")
            result = cli(*shlex.split(command, comments=True)[1:])
            assert result.status == 0, f"{text}\n{result.err}"
            if target:
                Path(target.split()[0]).write_text(result.out)
        else:
            Path(kind).write_text(text)


def test_api_page_lists_every_command_and_public_name():
    import faultsift
    from faultsift.cli import COMMANDS

    page = (ROOT / "docs" / "api.md").read_text("utf-8")
    assert [name for name in COMMANDS if f"`faultsift {name}" not in page] == []
    assert [name for name in faultsift.__all__ if f"`{name}" not in page] == []


def test_public_functions_have_inspectable_signatures():
    import faultsift

    public = [getattr(faultsift, name) for name in faultsift.__all__]
    assert all(inspect.signature(item).parameters for item in filter(is_dataclass, public))
    for function in filter(inspect.isfunction, public):
        assert inspect.signature(function).return_annotation is not inspect.Signature.empty
