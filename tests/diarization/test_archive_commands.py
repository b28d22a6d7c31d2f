"""`diarize`, `search`, `cache`, `evaluate` and `enroll --rttm`, on a synthetic conversation."""

import io
import json
import shutil
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from conversations import run_main, write_conversation
from diarization.stub_models import encode_wav
from distributed import LocalCluster

import talkprint
from talkprint.corpus.rttm import LabeledSegment, read_rttm
from talkprint.gallery.speaker_clips import cut_speaker_clips, select_excerpts
from talkprint.media import Sound, read
from talkprint.metrics.diarization import score_diarization


@pytest.fixture(scope="module")
def conversation(tmp_path_factory):
    return write_conversation(tmp_path_factory.mktemp("conversation") / "panel.mp4")


@pytest.fixture
def run_command(conversation, enrolled_gallery_path, tmp_path, monkeypatch, capsys):
    """Run in a directory with the default gallery, and archive/panel.mp4 with its RTTM."""
    shutil.copytree(conversation.parent, tmp_path / "archive")
    shutil.copy(enrolled_gallery_path, tmp_path / "talkprint.db")
    monkeypatch.chdir(tmp_path)
    return partial(run_main, capsys)


def forbid_decoding(monkeypatch):
    monkeypatch.setattr("talkprint.diarization.pipeline.read", lambda *_, **__: pytest.fail())


def test_diarize_names_speakers_in_json_timeline_and_rttm(run_command):
    (result,) = run_command("diarize", "archive/panel.mp4", "--json").parse_json_lines()
    assert list(result) == ["clip", "duration", "speakers", "turns"]
    assert list(result["speakers"][0]) == ["speaker", "name", "llr", "seconds"]
    assert list(result["turns"][0]) == ["start", "end", "speaker", "name", "face"]
    assert [speaker["name"] for speaker in result["speakers"]] == ["ada", "ben"]
    assert "2 speakers\nada " in run_command("diarize", "archive/panel.mp4").stdout
    run_command("diarize", "archive/panel.mp4", "-o", "out/panel.rttm")
    assert score_diarization(read_rttm("archive"), read_rttm("out")).total.ier < 0.1
    library_result = talkprint.Gallery("talkprint.db").diarize("archive/panel.mp4")
    assert library_result.as_dict() == result


def test_missing_gallery_gives_no_names_and_is_not_created(run_command):
    arguments = "archive/panel.mp4", "--gallery=none.db", "--json"
    (result,) = run_command("diarize", *arguments).parse_json_lines()
    assert [speaker["name"] for speaker in result["speakers"]] == [None, None]
    assert not Path("none.db").exists()
    assert talkprint.diarize("archive/panel.mp4").as_dict() == result


def test_batch_continues_after_invalid_file_and_writes_one_file_each(run_command):
    Path("archive/corrupt.mp4").write_text("not a video")
    Path("archive/old").mkdir()
    shutil.copy("archive/panel.mp4", "archive/old")
    arguments = "archive", "--format=vtt", "-o", "out", "--json", "--link", "--jobs=1"
    failure, first, second = run_command("diarize", *arguments, status=2).parse_json_lines()
    assert list(failure) == ["clip", "error"]
    assert first["turns"] == second["turns"]
    outputs = sorted(Path("out").iterdir())
    assert [path.name for path in outputs] == ["old_panel.mp4.vtt", "panel.mp4.vtt"]
    assert all("<v ben>" in path.read_text() for path in outputs)


def test_subtitles_get_names_in_their_own_format(run_command):
    turns = read_rttm("archive")["panel"]
    segments = [{"start": start + 1, "end": end - 1, "text": "Hi"} for start, end, _ in turns]
    Path("words.json").write_text(json.dumps({"segments": segments}))
    arguments = "diarize", "archive/panel.mp4", "--subtitles=words.json"
    document = json.loads(run_command(*arguments).stdout)
    assert [segment["name"] for segment in document["segments"]] == [turn.label for turn in turns]
    assert run_command(*arguments, "--format=srt").stdout.endswith("ben: Hi\n\n")


@pytest.mark.parametrize(
    "arguments",
    [
        "archive/panel.mp4 --format=rttm -o archive/panel.mp4",
        "archive/panel.mp4 -o link.rttm",
        "archive/panel.mp4 --format=csv -o talkprint.db",
        "archive/panel.mp4 --format=csv -o other.mp4",
        "archive/panel.mp4 --subtitles panel.srt -o archive/../panel.srt",
        "archive/panel.mp4 --subtitles panel.srt -o .",
        "archive/panel.mp4 --subtitles panel.srt -o out.rttm",
        "archive/panel.mp4 -o out.xyz",
        "archive/panel.mp4 --format=srt -o out.vtt",
        "archive/panel.mp4 --format=srt --json",
        "archive/panel.mp4 other.mp4 --format=srt",
        "archive/panel.mp4 other.mp4 --subtitles panel.srt",
        "--live --speakers=2",
        "",
    ],
)
def test_invalid_arguments_fail_before_analysis(run_command, monkeypatch, arguments):
    Path("panel.srt").write_text("1\n00:00:01,000 --> 00:00:02,000\nHi\n")
    Path("other.mp4").write_text("another recording")
    Path("link.rttm").symlink_to("archive/panel.mp4")
    before = {path: path.read_bytes() for path in Path().rglob("*.*")}
    forbid_decoding(monkeypatch)
    run_command("diarize", "--no-cache", *arguments.split(), status=2)
    assert {path: path.read_bytes() for path in Path().rglob("*.*")} == before


def test_search_uses_cache_until_it_is_cleared(run_command, monkeypatch):
    (hit,) = run_command("search", "ben", "archive", "--json").parse_json_lines()
    expected = read_rttm("archive")["panel"][1]
    assert hit["turns"][0]["start"] == pytest.approx(expected.start, abs=0.75)
    forbid_decoding(monkeypatch)
    assert "panel.mp4" in run_command("search", "ada", "archive").stdout
    assert run_command("search", "cleo", "archive", status=1).stdout == ""
    assert "'ben'" in run_command("search", "benn", "archive", status=2).stderr
    (usage,) = run_command("cache", "--json").parse_json_lines()
    shutil.copytree(usage["directory"], "copy/analyses")
    (cleared,) = run_command("cache", "clear", "--cache=copy", "--json").parse_json_lines()
    assert cleared["removed"] == usage["entries"] > 0
    assert not any(Path("copy/analyses").iterdir())


def test_scheduler_gives_local_results(run_command):
    Path("archive/corrupt.mp4").write_text("not a video")
    arguments = "diarize", "archive", "--json", "--no-video", "--no-cache"
    expected = run_command(*arguments, "--jobs=1", status=2).parse_json_lines()
    with LocalCluster(
        n_workers=1,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": False},
    ) as cluster:
        result = run_command(*arguments, "--scheduler", cluster.scheduler_address, status=2)
    assert result.parse_json_lines() == expected


def test_live_prints_turns_from_stdin(run_command, conversation, monkeypatch):
    blocks = [item.samples for item in read(conversation, video=False) if isinstance(item, Sound)]
    stream = io.BufferedReader(io.BytesIO(encode_wav(np.concatenate(blocks)[:96000])))
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(stream))
    turns = run_command("diarize", "--live").parse_json_lines()
    assert list(turns[0]) == ["start", "end", "speaker", "name", "face"]
    assert sum(turn["end"] - turn["start"] for turn in turns) > 3


def test_evaluate_scores_directory_with_rttm(run_command):
    arguments = "evaluate", "archive", "--json"
    (evaluation,) = run_command(
        *arguments, "--gallery=talkprint.db", "-o", "out"
    ).parse_json_lines()
    (result,) = evaluation["results"]
    assert result["der"] <= result["ier"] < 0.1
    assert json.loads(Path("out/results.json").read_text()) == evaluation
    metrics = run_command("metrics", "out/rttm/clean.rttm", "--reference=archive", "--json")
    assert metrics.parse_json_lines()[0]["der"] == pytest.approx(result["der"])
    Path("archive/panel.mp4").write_text("not a video")
    (result,) = run_command(*arguments, status=1).parse_json_lines()[0]["results"]
    assert (result["missed"], result["ier"]) == (1, None)
    run_command(*arguments, "-o", "archive/out", status=2)
    run_command(*arguments, "--folds=3", status=2)


def test_enroll_from_rttm_or_time_range_takes_one_speaker(run_command, write_clip):
    arguments = "archive/panel.mp4", "--gallery=new.db"
    rttm = "--rttm=archive/panel.rttm"
    assert (
        "'ada', 'ben'"
        in run_command("enroll", "x", *arguments, rttm, "--speaker=x", status=2).stderr
    )
    run_command("enroll", "x", *arguments, rttm, status=2)
    run_command("enroll", "guest", *arguments, rttm, "--speaker=ben")
    end = read_rttm("archive")["panel"][0].end
    run_command("enroll", "host", *arguments, "--start=0", f"--end=0:{end:.2f}")
    gallery = talkprint.Gallery("new.db")
    for speaker_index, name in enumerate(["host", "guest"]):
        first, second = gallery.identify(write_clip(speaker_index, 3)).ranking
        assert first.name == name
        assert first.llr > 0 > second.llr


def test_identify_takes_time_range_and_false_match_rate(run_command):
    start, end, name = read_rttm("archive")["panel"][1]
    arguments = "identify", "archive/panel.mp4", f"--start={start}", f"--end={end}", "--json"
    assert run_command(*arguments).parse_json_lines()[0]["name"] == name
    strict = run_command(*arguments, "--false-match-rate=1e-300", status=1)
    assert strict.parse_json_lines()[0]["cause"] == "weak_evidence"


def test_listener_on_screen_is_not_enrolled(builtin_recognition, tmp_path):
    path = write_conversation(tmp_path / "a.mp4", ("ada", "ben", "ada"), cutaways=[2])
    video, audio = cut_speaker_clips(builtin_recognition, [path], tmp_path / "a.rttm", "ada")
    assert (video.start, audio.frames) == (0, None)


def test_excerpts_exclude_overlap_and_are_bounded():
    turns = [(0, 5, "a"), (5, 8, "a"), (4, 4.5, "b"), (8, 9, "b"), (9, 9.6, "a"), (20, 40, "a")]
    segments = select_excerpts([LabeledSegment(*turn) for turn in turns], "a")
    assert [(s.start, s.end) for s in segments] == [(0, 3.75), (4.75, 7.75), (20, 30), (30, 40)]
    long_turn = select_excerpts([LabeledSegment(0, 7200, "a")], "a")
    assert sum(segment.duration for segment in long_turn) == pytest.approx(60)
