import csv
import json
import re
from base64 import b64decode
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pytest

from talkprint.corpus import read_scores
from talkprint.evaluation import evaluate, tables


def test_report_is_self_contained_and_matches_its_score_files(run, corpus, tmp_path):
    note = "<b>drawn</b> faces, $1 & $2"
    options = "--snr=10", "--condition=no-picture", "--note", note, "--scores=kaldi"
    status, stdout, _ = run("evaluate", corpus, *options, "-o", tmp_path, "--json")
    evaluation = json.loads(stdout)
    assert status == 0
    assert evaluation == json.loads((tmp_path / "results.json").read_text())
    html = (tmp_path / "report.html").read_text()
    assert "<script>" not in html and "&lt;script&gt;ben" in html and "<b>drawn" not in html
    assert "talkprint evaluate" in html
    sources = re.findall(r'(?:src|href)="([^"#]+)"', html)
    svgs = [b64decode(s.removeprefix("data:image/svg+xml;base64,")) for s in sources]
    assert sorted(svgs) == sorted(path.read_bytes() for path in tmp_path.glob("plots/*.svg"))
    assert len(svgs) == 5
    assert all(note in "".join(ElementTree.fromstring(svg).itertext()) for svg in svgs)
    assert (
        "| System | Part | clean: errors | clean: EER % | white@10: errors |"
        in (tmp_path / "results.md").read_text()
    )
    rows = csv.DictReader((tmp_path / "results.csv").read_text().splitlines())
    for row, result in zip(rows, evaluation["results"], strict=True):
        scores = tmp_path / "scores" / "{system}_{condition}_{part}.txt".format(**result)
        trial_options = "--trials", tmp_path / "scores/trials", "--reject-failures"
        recomputed = json.loads(run("metrics", scores, *trial_options, "--json")[1])
        assert float(row["eer"]) == result["eer"] == recomputed["eer"]
        assert (result["cllr"], result["act_dcf"]) == (recomputed["cllr"], recomputed["act_dcf"])


def test_trial_list_gives_verification_metrics_only(run, corpus, tmp_path):
    (trials := tmp_path / "list").write_text(
        "1 0-0.mp4 0-2.mp4\n0 0-0.mp4 1-2.mp4\n0 007 0-0.mp4\n"
    )
    status, stdout, _ = run("evaluate", corpus, "--trials", trials, "-o", tmp_path, "--scores=bob")
    assert status == 0 and "EER" in stdout and "Rank-1" not in stdout
    scores = read_scores(tmp_path / "scores/default_clean_fused.csv")
    assert scores.targets.tolist() == [True, False, False]
    assert np.argmax(scores.values) == 0


def test_no_text_option_ignores_transcripts(run, corpus):
    for options in [], ["--no-text"]:
        settings = json.loads(run("evaluate", corpus, "--json", *options)[1])["settings"]
        assert settings["transcripts"] == (not options)


def test_csv_escapes_formulas_but_not_negative_numbers(entries, cache):
    result = evaluate(entries, cache=cache).results[0]
    result = replace(result, system="=1+1", summary=replace(result.summary, eer=-1.0))
    (row,) = csv.DictReader(tables.format_csv([result]).splitlines())
    assert (row["system"], row["eer"]) == ("'=1+1", "-1.0")


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("--snr=loud", "needs an SNR"),
        ("--condition=babble@0", "needs recordings"),
        ("--system=best", "system must be one of.*'best'"),
    ],
)
def test_invalid_option_exits_with_status_2(run, corpus, option, message):
    status, _, stderr = run("evaluate", corpus, option)
    assert status == 2 and re.search(message, stderr)


def test_metrics_command_matches_bob(run, data_directory):
    scores = next((data_directory / "scores").glob("dev-1*"))
    status, stdout, _ = run("metrics", scores, "--threshold", "-8.025286e-03")
    assert status == 0 and "31 of 495" in stdout and "28 of 451" in stdout
    assert {"eer", "min_dcf", "act_dcf", "cllr"} <= set(
        json.loads(run("metrics", scores, "--json")[1])
    )


def test_inspect_reports_missing_clip_when_output_exists(run, tmp_path):
    (image_path := tmp_path / "lips.png").touch()
    options = "-o", image_path, "--gallery", tmp_path / "gallery.db", "--json"
    status, stdout, _ = run("inspect", tmp_path / "gone.mp4", *options)
    assert status == 2 and "gone.mp4" in json.loads(stdout)["error"]
