import csv
import shutil
import sys

import pytest

from talkprint import read_corpus
from talkprint.cli import main
from talkprint.training.feature_cache import FeatureCache

SPEAKER_NAMES = "ada", "<script>ben</script>", "=cleo()", "007"


@pytest.fixture(scope="package")
def corpus(write_clip, tmp_path_factory):
    """Four synthetic speakers: two clips in session 1 and one in session 2."""
    directory = tmp_path_factory.mktemp("corpus")
    rows = [("path", "speaker", "session", "text")]
    for speaker, name in enumerate(SPEAKER_NAMES):
        for repetition in range(3):
            path = f"{speaker}-{repetition}.mp4"
            shutil.copy(write_clip(speaker, repetition, "four seven one"), directory / path)
            rows.append((path, name, 1 + repetition // 2, "471"))
    with (directory / "manifest.csv").open("w", newline="") as file:
        csv.writer(file).writerows(rows)
    return directory


@pytest.fixture(scope="package")
def entries(corpus):
    return read_corpus(corpus)


@pytest.fixture(scope="package")
def cache(tmp_path_factory):
    return FeatureCache(tmp_path_factory.mktemp("cache"))


@pytest.fixture
def run(monkeypatch, capsys, cache):
    """run(*arguments): the exit status, stdout and stderr of the command line."""
    monkeypatch.setenv("TALKPRINT_CACHE", str(cache.directory))

    def run_command(*arguments):
        jobs = [] if arguments[0] in ("metrics", "inspect") else ["--jobs=1"]
        monkeypatch.setattr(sys, "argv", ["talkprint", *map(str, arguments), *jobs])
        with pytest.raises(SystemExit) as exit_info:
            main()
        return exit_info.value.code, *capsys.readouterr()

    return run_command
