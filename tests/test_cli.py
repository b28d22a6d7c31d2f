import json
import os
import shutil
import subprocess
import sys
from importlib.metadata import version

import cv2
import pytest

from talkprint import Gallery
from talkprint.media import VideoFrame, read


@pytest.fixture
def run_command(tmp_path):
    """Run the command line in a subprocess, and assert its exit status."""

    def run_subprocess(*arguments, status=0, **environment):
        command = [sys.executable, "-m", "talkprint", *map(str, arguments)]
        process = subprocess.run(
            command, cwd=tmp_path, capture_output=True, text=True, env=os.environ | environment
        )
        assert "Traceback" not in process.stderr
        assert process.returncode == status, process.stderr
        return process

    return run_subprocess


def parse_json_lines(process):
    return [json.loads(line) for line in process.stdout.splitlines()]


def test_version_flag(run_command):
    assert run_command("--version").stdout == f"talkprint {version('talkprint')}\n"


def test_verbose_flag_enables_logging_before_or_after_command(run_command):
    assert "DEBUG" not in run_command("list").stderr
    for arguments in ("--verbose", "list"), ("list", "-v"):
        assert "DEBUG talkprint." in run_command(*arguments).stderr


def test_help_does_not_import_numpy():
    code = "import sys, talkprint.cli; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_cjk_file_name_is_escaped_on_cp1252_console(run_command, tmp_path):
    (tmp_path / "会議.txt").write_text("1 2\n1 0\n-1 1\n-1 -1\n")
    output = run_command("metrics", "会議.txt", PYTHONIOENCODING="cp1252").stdout
    assert r"\u4f1a\u8b70.txt" in output
    error = run_command("inspect", "会議.mp4", status=2, PYTHONIOENCODING="cp1252").stderr
    assert r"\u4f1a\u8b70.mp4" in error


def test_enroll_list_verify_and_remove(run_command, write_clip):
    assert (
        "ada"
        in run_command("enroll", "ada", write_clip(0, 0), write_clip(0, 1), write_clip(0, 2)).stdout
    )
    assert parse_json_lines(run_command("list", "--json"))[0]["clips"] == 3
    assert "accept" in run_command("verify", "ada", write_clip(0, 3)).stdout
    (result,) = parse_json_lines(run_command("verify", "ada", write_clip(1, 3), "--json", status=1))
    assert result["decision"] == "reject"
    run_command("remove", "ada")
    assert "ada" in run_command("remove", "ada", status=2).stderr


def test_batch_continues_in_order_after_invalid_clip(
    run_command, enrolled_gallery, write_clip, tmp_path
):
    (tmp_path / "empty.mp4").touch()
    arguments = (
        write_clip(1, 3),
        "empty.mp4",
        write_clip(0, 3),
        "--gallery",
        enrolled_gallery.path,
        "--json",
        "--top",
        2,
    )
    ben, failure, ada = parse_json_lines(run_command("identify", *arguments, status=2))
    assert (ben["name"], ada["name"], len(ada["ranking"])) == ("ben", "ada", 2)
    assert list(failure) == ["clip", "error"]


def test_corpus_enrollment_reports_failed_and_stored_clips(run_command, write_clip, tmp_path):
    for speaker_index, name in enumerate(["007", "NA"]):
        (tmp_path / "team" / name).mkdir(parents=True)
        shutil.copy(write_clip(speaker_index, 0), tmp_path / "team" / name)
    (tmp_path / "team/NA/corrupt.mp4").write_text("not a video")
    process = run_command("enroll", "--from", "team", status=2)
    assert "corrupt.mp4" in process.stderr
    assert "2 clips of 2 people" in process.stderr
    assert [person.name for person in Gallery(tmp_path / "talkprint.db").people()] == ["007", "NA"]


def test_inspect_reports_measures_and_draws_lips(run_command, write_clip, tmp_path):
    (inspection,) = parse_json_lines(
        run_command("inspect", write_clip(0, 0), "--json", "-o", "lips.png")
    )
    assert (inspection["measures"]["faces"], inspection["missing"]) == (1, {})
    assert cv2.imread(str(tmp_path / "lips.png")).shape == (600, 1200, 3)
    run_command("inspect", write_clip(0, 0), "-o", "lips.mp4")
    input_count, output_count = (
        sum(isinstance(event, VideoFrame) for event in read(path))
        for path in (write_clip(0, 0), tmp_path / "lips.mp4")
    )
    assert output_count == input_count


def test_demo_discloses_synthetic_data_and_identifies_speakers(run_command):
    output = run_command("demo").stdout
    assert "synthetic" in output
    rows = [line.split()[:3] for line in output.splitlines() if ".mp4  " in line]
    assert rows[:4] == [
        [f"{name}-new.mp4", "match", name] for name in ("ada", "ben", "cleo", "dev")
    ]
    decisions = [row[1] for row in rows[4:]]
    assert decisions[1:4] == ["accept", "reject", "reject"]  # genuine, impostor, photograph
    assert decisions[0] in ("unknown", "unsure")  # non-mated probe
    assert decisions[4] in ("reject", "unsure")  # dubbed video


def test_trained_background_is_deterministic_and_usable(run_command, write_clip, tmp_path):
    rows = [
        f"{write_clip(speaker, index)},p{speaker}"
        for speaker in range(10, 16)
        for index in range(2)
    ]
    (tmp_path / "train.csv").write_text("\n".join(["path,speaker", *rows]))
    for name in "ab":
        run_command("train", "train.csv", "-o", name, "--system", "default", "--cache", "cache")
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()
    gallery = Gallery(tmp_path / "custom.db", background=tmp_path / "a")
    for speaker in range(2):
        gallery.enroll(f"p{speaker}", [write_clip(speaker, 0), write_clip(speaker, 1)])
    assert gallery.identify(write_clip(1, 3)).ranking[0].name == "p1"
