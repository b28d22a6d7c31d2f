import json

import pytest
from typer.testing import CliRunner

from talkprint import CorpusError, TalkprintError
from talkprint.cli import app
from talkprint.core.types import Segment
from talkprint.metrics.diarization import score_diarization

REFERENCE = [(0, 10, "ada"), (8, 20, "ben")]
HYPOTHESIS = [(0, 12, "ada"), (12, 21, "speaker_2")]


def test_rates_equal_known_values():
    # Missed: 8-10. Confused: 10-12. False alarm: 20-21. Misnamed as well: 12-20.
    rates = score_diarization({"a": REFERENCE}, {"a": HYPOTHESIS}, collar=0).total.as_dict()
    expected = {"der": 5 / 22, "missed": 2 / 22, "false_alarm": 1 / 22, "confusion": 2 / 22}
    expected |= {"ier": 13 / 22, "jer": (2 / 12 + 5 / 13) / 2, "speech_seconds": 22}
    assert rates == pytest.approx(expected)


def test_collar_is_split_between_both_sides_of_boundary():
    summary = score_diarization({"a": [(1, 5, "x")]}, {"a": [(1.3, 5.25, "y")]}, collar=0.5)
    assert summary.total.der == pytest.approx(0.05 / 3.5)


def test_uem_limits_scoring():
    uem = {"a": [Segment(0, 8), Segment(12, 20)]}
    errors = score_diarization({"a": REFERENCE}, {"a": HYPOTHESIS}, uem=uem, collar=0).total
    assert (errors.der, errors.speech_seconds) == (0, 16)


def test_total_is_weighted_by_speech_and_counts_missing_hypothesis():
    references = {"a": REFERENCE, "b": [(0, 8, "x")], "silence": []}
    summary = score_diarization(references, {"a": REFERENCE, "silence": [(0, 1, "x")]}, collar=0)
    assert [errors.der for errors in summary.recordings.values()] == [0, 1, None]
    assert (summary.total.der, summary.total.jer) == pytest.approx((9 / 30, 1 / 3))


def test_invalid_options_are_rejected():
    with pytest.raises(CorpusError, match="'a'"):
        score_diarization({"a": REFERENCE}, {}, uem={"b": [Segment(0, 1)]})
    with pytest.raises(TalkprintError, match="collar"):
        score_diarization({"a": REFERENCE}, {}, collar=-1)


def test_metrics_command_scores_rttm_files(tmp_path):
    def write_rttm(name, turns, recording_id="a"):
        lines = (
            f"SPEAKER {recording_id} 1 {start} {end - start} <NA> <NA> {label} <NA> <NA>\n"
            for start, end, label in turns
        )
        (tmp_path / name).write_text("".join(lines))
        return str(tmp_path / name)

    def run_metrics(*arguments):
        return CliRunner().invoke(app, ["metrics", *arguments])

    reference, hypothesis = write_rttm("true.rttm", REFERENCE), write_rttm("out.rttm", HYPOTHESIS)
    result = run_metrics(hypothesis, "--reference", reference, "--collar=0", "--json")
    assert (result.exit_code, json.loads(result.stdout)["der"]) == (0, pytest.approx(5 / 22))
    assert "22.73%" in run_metrics(hypothesis, "--reference", reference, "--collar=0").stdout
    for arguments in (
        [hypothesis],
        [hypothesis, "--reference", reference, "--threshold=1"],
        [write_rttm("other.rttm", HYPOTHESIS, "b"), "--reference", reference],
    ):
        assert isinstance(run_metrics(*arguments).exception, TalkprintError)
