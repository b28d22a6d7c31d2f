"""The manual's table of the papers' equations names code that exists."""

import ast
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PAGE = (ROOT / "docs/papers.md").read_text(encoding="utf-8")
ROWS = re.findall(r"^\| (Wark|Wu) (\d+)(?: and (\d+))?, .*? \| (.*) \|$", PAGE, re.M)
CODE_REFERENCES = [
    reference for *_, code in ROWS for reference in re.findall(r"`(\S+\.py)`: `(\S+)`", code)
]


def test_every_equation_has_a_row():
    equations = {(paper, int(n)) for paper, *numbers, _ in ROWS for n in numbers if n}
    assert equations == {("Wark", n) for n in range(1, 11)} | {("Wu", n) for n in range(1, 4)}


@pytest.mark.parametrize(("file", "name"), CODE_REFERENCES)
def test_the_code_of_an_equation_exists(file, name):
    root = ROOT if file.startswith("benchmarks") else ROOT / "src/talkprint"
    scope = ast.parse((root / file).read_text(encoding="utf-8"))
    for part in name.split("."):
        definitions = {getattr(node, "name", None): node for node in scope.body}
        assert part in definitions
        scope = definitions[part]
