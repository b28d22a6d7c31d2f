import json

import numpy as np

from talkprint.evaluation.attacks import AttackOutcome, draw_near_misses, summarize_attacks


def test_evaluate_makes_attacks_and_reports_them_beside_genuine_clips(run, corpus, tmp_path):
    status, out, _ = run("evaluate", corpus, "--attacks", "--no-text", "--json", "-o", tmp_path)
    found = {row["attack"]: row for row in json.loads(out)["attacks"]}
    assert status == 0
    stopped = "still", "still-in-noise", "no-picture", "spliced-replay", "looped-replay"
    assert {"genuine", "other-voice-dub", *stopped} == set(found)
    for attack in stopped:
        assert (found[attack]["accepted"]["count"], found[attack]["accepted"]["of"]) == (0, 4)
    assert found["still"]["stopped_by"]["movement"] == found["still"]["unchecked"]["count"] > 0
    assert found["genuine"]["accepted"]["count"] >= 3
    assert "IAPMR" in (tmp_path / "report.html").read_text()
    assert (found["still"]["apcer"]["count"], found["still"]["bpcer"]) == (0, None)
    assert found["spliced-replay"]["apcer"]["count"] == 0


def test_near_misses_differ_by_one_edit():
    words = "one", "two", "two", "four"
    for seed in range(20):
        prompts = draw_near_misses(words, np.random.default_rng(seed))
        assert sum(a != b for a, b in zip(words, prompts["wrong-digit"], strict=True)) == 1
        assert (len(prompts["missing-digit"]), len(prompts["extra-digit"])) == (5, 3)
        assert sorted(prompts["swapped-digits"]) == sorted(words)
        assert words not in prompts.values()
    rng = np.random.default_rng(0)
    assert set(draw_near_misses(("one",), rng)) == {"wrong-digit", "missing-digit"}
    assert draw_near_misses(("bin", "blue"), rng) == {}


def test_apcer_and_bpcer_ignore_comparison_scores():
    outcomes = [
        AttackOutcome(kind, f"speaker-{index}", passes_checks=index > 0)
        for kind in ("genuine", "still")
        for index in range(4)
    ]
    genuine, still = (result.as_dict() for result in summarize_attacks("default", outcomes, 0))
    assert (genuine["bpcer"]["count"], still["apcer"]["count"]) == (1, 3)
    assert genuine["accepted"]["count"] == still["accepted"]["count"] == 0
