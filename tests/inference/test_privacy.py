"""Using the networks opens no socket, and writes only in talkprint's own directories."""

import os
import shutil
import subprocess
import sys

import pytest
from stub_networks import write_speaker_network

SPAWNED_WORKER = """
import multiprocessing, sys
from concurrent.futures import ProcessPoolExecutor
from talkprint.inference.networks import find_networks

with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
    assert pool.submit(find_networks, sys.argv[1]).result()
"""


@pytest.fixture
def run_isolated(tmp_path):
    """Runs Python in empty directories. Returns the files written there, and the network calls.

    strace also sees native code, which Python's audit hooks do not.
    """
    if not shutil.which("strace"):
        pytest.skip("strace is not on the PATH")
    root, log = tmp_path / "root", tmp_path / "strace.log"
    (root / "tmp").mkdir(parents=True)
    environment = {k: v for k, v in os.environ.items() if k in ("PATH", "PYTHONPATH")}
    environment |= {"HOME": str(root), "TMPDIR": str(root / "tmp")}

    def run_python(*arguments):
        trace = "strace", "-f", "--seccomp-bpf", "-e", "trace=socket,connect", "-o", log
        subprocess.run([*trace, sys.executable, *arguments], cwd=root, env=environment, check=True)
        files = {path.relative_to(root) for path in root.rglob("*") if path.is_file()}
        return files, [line for line in log.read_text().splitlines() if "AF_INET" in line]

    return run_python


def test_enrollment_with_networks_is_local(run_isolated, write_clip, tmp_path):
    models = write_speaker_network(tmp_path / "models/voice.onnx").parent
    files, calls = run_isolated(
        "-m", "talkprint", "enroll", "ada", write_clip(0, 0), "--models", models
    )
    assert calls == []
    foreign = {str(path) for path in files if path.parts[:2] != (".cache", "talkprint")}
    assert foreign == {"talkprint.db"}


def test_spawned_process_has_telemetry_off(run_isolated, stub_model_directory):
    assert run_isolated("-c", SPAWNED_WORKER, stub_model_directory) == (set(), [])
