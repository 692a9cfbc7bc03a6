"""The manual's commands and links are real."""

import re
from pathlib import Path

import pytest

SOURCE = Path(__file__).resolve().parents[2]
PAGES = [SOURCE / "README.md", *sorted((SOURCE / "docs").glob("*.md"))]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_commands_use_flags_that_exist(cnn, page):
    commands = re.findall(r"^  (\w+)  ", cnn("--help").stdout, re.MULTILINE)
    assert "predict" in commands
    for name in commands:
        known = set(re.findall(r"--[a-z-]+", cnn(name, "--help").stdout))
        for line in re.findall(rf"\bcnn {name} [^`'\n]*", page.read_text()):
            assert set(re.findall(r"--[a-z-]+", line)) <= known, line


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\(([^):#]+)[#)]", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []
