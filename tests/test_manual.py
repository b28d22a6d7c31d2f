"""The manual's examples give the right results, and its links resolve."""

import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from conversations import write_conversation

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
EXAMPLES = {
    f"{page.name}-{index}": code
    for page in PAGES
    for index, code in enumerate(re.findall(r"```python\n(.*?)```", page.read_text(), re.S))
}
# A line `print(...)  # => TEXT` in an example must print TEXT.
EXPECTED_OUTPUT = re.compile(r"^\s*print\(.*# => (.*)$", re.M)
# For examples without such lines: code to append, and a pattern of the whole output.
ASSERTIONS = {
    "README.md-0": ("", r"True\n"),
    "evaluation.md-0": ("print(Path('results/report.html').is_file())", r"0\.\d+\nTrue\n"),
    "media.md-0": ("", r"([\d.e-]+ \(\d+,( \d+)?\)\n){25,}"),
    "metrics.md-0": ("print(summary.eer, summary.at_threshold.false_matches)", r"0\.25 1\n"),
    # The clip does not contain the random prompt.
    "threats.md-0": ("print(result.accepted)", r"False\n"),
}


@pytest.fixture(scope="module")
def example_directory(write_clip, tmp_path_factory):
    """A directory with the files that the examples use, after the README's commands have run."""
    directory = tmp_path_factory.mktemp("examples")
    names = "ada-1.mp4", "ada-2.mp4", "ada-3.mp4", "ada-new.mp4", "door.webm"
    for index, name in enumerate(names):
        shutil.copy(write_clip(0, index), directory / name)
    for speaker in range(4):
        (directory / f"corpus/p{speaker}").mkdir(parents=True)
        for index in range(2):
            shutil.copy(write_clip(speaker, index), directory / f"corpus/p{speaker}")
    write_conversation(directory / "panel.mp4")
    (directory / "scores.txt").write_text("1 2.5\n1 -0.5\n-1 0.1\n-1 -3\n")
    for command in re.findall(r"^talkprint .*\.mp4.*", PAGES[0].read_text(), re.M):
        arguments = shlex.split(command, comments=True)
        subprocess.run([sys.executable, "-m", *arguments], cwd=directory, check=True)
    return directory


@pytest.mark.parametrize("example", EXAMPLES)
def test_example_prints_expected_output(example_directory, example):
    code = EXAMPLES[example]
    if expected_lines := EXPECTED_OUTPUT.findall(code):
        epilogue, pattern = "", "".join(f"{re.escape(line)}\n" for line in expected_lines)
    else:
        assert example in ASSERTIONS, "End each print() of the example with `# => OUTPUT`."
        epilogue, pattern = ASSERTIONS[example]
    command = [sys.executable, "-c", code + epilogue]
    process = subprocess.run(command, cwd=example_directory, capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
    assert re.fullmatch(pattern, process.stdout), process.stdout


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_resolve(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / (path or page.name)
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.M)
            slugs = [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings]
            assert anchor in slugs, path
