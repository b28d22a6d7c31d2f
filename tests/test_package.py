"""The top-level package's exports."""

import subprocess
import sys
from importlib.metadata import version

import pytest

import talkprint


def test_version_matches_metadata():
    assert talkprint.__version__ == version("talkprint")


def test_every_export_resolves():
    assert {"Inspection", "NotEnrolledError"} <= set(talkprint.__all__) <= set(dir(talkprint))
    assert [getattr(talkprint, name).__name__ for name in talkprint.__all__] == talkprint.__all__


def test_submodules_resolve_lazily():
    code = """
import sys, talkprint
assert "numpy" not in sys.modules
talkprint.workers.Workers, talkprint.cluster.Cluster, talkprint.media.limits.MAX_DURATION
talkprint.corpus.read_scores, talkprint.degradations.parse_condition, talkprint.metrics.summarise
talkprint.evaluation.evaluate, talkprint.features.tracking.track_lips
"""
    process = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert process.returncode == 0, process.stderr


@pytest.mark.parametrize("name", ["missing", "__main__", "media.limits"])
def test_unknown_attribute_raises_attribute_error(name):
    assert not hasattr(talkprint, name)
