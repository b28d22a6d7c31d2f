import json
from dataclasses import replace

import numpy as np
import pytest
from llreval.pav_rocch import PAV, ROCCH
from llreval.quick_eval import scoreslabels_2_eer_cllr_mincllr

from talkprint.corpus import NameColumn, Scores, read_scores
from talkprint.errors import TalkprintError
from talkprint.metrics import (
    Cost,
    Roc,
    Searches,
    act_dcf,
    cllr,
    compute_eer_interval,
    compute_rate_interval,
    count_errors,
    summarise,
)
from talkprint.metrics.bootstrap import infer_speaker_codes

NAN = np.nan


def create_score_matrix(values, speakers, models):
    probes = [f"clip {i}" for i in range(len(speakers))]
    return Scores.from_matrix(values, probes=probes, probe_speakers=speakers, models=models)


def simulate_scores(rng, mean_separation, speaker_std=0.0, speaker_count=22, probes_per_speaker=4):
    """Unit normal scores. A speaker's targets are `mean_separation` + N(0, speaker_std) higher."""
    names = [f"p{i}" for i in range(speaker_count)]
    probe_speakers = np.repeat(np.arange(speaker_count), probes_per_speaker)
    values = rng.normal(size=(len(probe_speakers), speaker_count))
    values[np.arange(len(probe_speakers)), probe_speakers] += rng.normal(
        mean_separation, speaker_std, speaker_count
    )[probe_speakers]
    return create_score_matrix(values, [names[i] for i in probe_speakers], names)


def simulate_trials(seed):
    rng = np.random.default_rng(seed)
    targets = np.r_[True, False, rng.random(rng.choice([0, 5, 60, 3000])) < rng.uniform(0.05, 0.9)]
    values = rng.normal(size=targets.size) + rng.choice([-1, 0, 1, 3, 20]) * targets
    return values.round(rng.choice([-2, 0, 1, 12])), targets


@pytest.mark.parametrize(
    ("name", "threshold", "expected"),
    [
        ("dev-1", -8.025286e-03, (31, 495, 28, 451)),
        ("test-1", -8.025286e-03, (27, 479, 29, 473)),
        ("dev-2", 1.652567e-02, (23, 501, 20, 446)),
        ("test-2", 1.652567e-02, (16, 480, 33, 471)),
    ],
)
def test_error_counts_match_bob(data_directory, name, threshold, expected):
    summary = summarise(read_scores(data_directory / "scores" / f"{name}.txt"), threshold=threshold)
    errors = summary.at_threshold
    assert (errors.false_matches, errors.nontargets) == expected[:2]
    assert (errors.false_non_matches, errors.targets) == expected[2:]
    assert summary.failures == 1000 - errors.nontargets - errors.targets
    assert summary.eer_interval.low < summary.eer < summary.eer_interval.high


@pytest.mark.parametrize("seed", range(60))
def test_metrics_match_llreval_with_ties(seed):
    values, targets = simulate_trials(seed)
    roc, labels = Roc.of(values, targets), targets.astype(int)
    expected = scoreslabels_2_eer_cllr_mincllr(values, labels)
    assert (roc.eer(), cllr(values, targets), roc.min_cllr()) == pytest.approx(expected, abs=1e-7)
    for prior in 0.01, 0.5, 0.9:
        error = ROCCH(PAV(values, labels)).Bayes_error_rate(np.log(prior / (1 - prior)))
        assert roc.min_dcf(Cost(prior)) == pytest.approx(error / min(prior, 1 - prior))


@pytest.mark.parametrize("seed", range(12))
def test_roc_matches_exhaustive_threshold_search(seed):
    values, targets = simulate_trials(seed)
    all_errors = [count_errors(values, targets, t) for t in [*np.unique(values), values.max() + 1]]
    roc = Roc.of(values, targets)
    for fmr in 0, 0.01, 0.3, 1:
        assert roc.fnmr_at(fmr) == min(errors.fnmr for errors in all_errors if errors.fmr <= fmr)
    fmr, fnmr = roc.det(max_points=40)
    assert len(fmr) <= 40
    assert (fmr[0], fnmr[0], fmr[-1], fnmr[-1]) == (1, 0, 0, 1)
    assert set(zip(fmr, fnmr, strict=True)) <= {(errors.fmr, errors.fnmr) for errors in all_errors}


def test_actual_cost_uses_bayes_threshold():
    cost = Cost(prior=0.01, miss=10)  # the threshold is log 9.9 = 2.29
    assert act_dcf([2.2, 2.4, 2.3, 0, 0, 0], [1, 1, -1, -1, -1, -1], cost) == pytest.approx(
        0.5 + 9.9 / 4
    )


def test_failures_are_excluded_or_rejected():
    scores = Scores(np.array([5, 5, 5, NAN, -5, -5, -5, -5]), np.arange(8) < 4)
    excluded, rejected = (summarise(scores, threshold=0, reject_failures=r) for r in (False, True))
    assert (excluded.failures, excluded.target_failures, excluded.failure_rate) == (1, 1, 1 / 8)
    assert (excluded.eer, excluded.at_threshold.fnmr, rejected.at_threshold.fnmr) == (0, 0, 0.25)
    assert rejected.eer == excluded.eer_with_failures == pytest.approx(0.2)
    assert (rejected.cllr, rejected.min_cllr) == (excluded.cllr, 0)


@pytest.mark.parametrize("fill_value", [NAN, -np.inf, np.inf, 1e308, 0])
def test_constant_scores_give_strict_json(fill_value):
    summary = summarise(
        create_score_matrix(np.full((2, 2), fill_value), "ab", "ab"), reject_failures=True
    )
    assert json.loads(json.dumps(summary.as_dict(), allow_nan=False))["eer"] == 0.5
    assert summary.identification.rank1 == 0


def test_closed_and_open_set_identification():
    values = [[9, 1, 0], [5, 5, 0], [1, 3, 2], [NAN] * 3, [3, 2, 1], [4, 0, 0], [NAN] * 3]
    scores = create_score_matrix(values, "aabccxy", "abc")
    searches = Searches.of(scores)
    assert searches.ranks.tolist() == [1, 2, 1, np.inf, 3, np.inf, np.inf]
    assert searches.cmc(3).tolist() == [0.4, 0.6, 0.8]
    assert (searches.fpir(4), searches.fpir(4.1)) == (0.5, 0)
    assert (searches.fnir(3), searches.fnir(3.1)) == (0.6, 0.8)
    assert [searches.fnir_at(fpir) for fpir in (0, 0.5, 1)] == [0.8, 0.6, 0.6]
    identification = summarise(scores).identification
    assert (identification.probes, identification.strangers, identification.errors) == (5, 2, 3)


def test_intervals_have_nonzero_width_at_zero_errors():
    summary = summarise(simulate_scores(np.random.default_rng(0), 50))
    assert summary.eer == 0
    assert summary.eer_interval == pytest.approx((0, 0.041), abs=1e-3)
    assert summary.identification.rank1_interval == pytest.approx((0.958, 1), abs=1e-3)


def test_clustered_errors_widen_the_interval():
    errors = np.arange(200) < 20
    clustered = compute_rate_interval(errors, np.arange(200) // 20)
    assert clustered.high > 0.25 > 0.16 > compute_rate_interval(errors, np.arange(200) % 10).high


def test_eer_interval_covers_true_eer_with_speaker_effects():
    rng = np.random.default_rng(1)
    true_eer = 0.1422  # Phi(-3 / (1 + sqrt(1 + 1.5 ** 2)))
    samples = [simulate_scores(rng, 3, speaker_std=1.5, probes_per_speaker=10) for _ in range(40)]
    by_speaker = np.array([compute_eer_interval(sample) for sample in samples])
    by_trial = np.array(
        [compute_eer_interval(Scores(sample.values, sample.targets)) for sample in samples]
    )
    assert ((by_speaker[:, 0] < true_eer) & (true_eer < by_speaker[:, 1])).sum() >= 34
    assert 1.5 < np.diff(by_speaker).mean() / np.diff(by_trial).mean() < 3
    assert (
        compute_eer_interval(samples[0])
        == tuple(by_speaker[0])
        != compute_eer_interval(samples[0], seed=1)
    )


def test_many_speakers_are_resampled_in_groups():
    scores = simulate_scores(np.random.default_rng(2), 3, speaker_count=300)
    low, high = compute_eer_interval(replace(scores, probe_speakers=None))
    assert 0.05 < low < 0.0668 < high < 0.085  # Phi(-1.5)


def test_speakers_are_inferred_from_target_trials():
    targets = np.array([1, 1, 1, 1, 0], bool)
    codes = infer_speaker_codes(
        Scores(
            np.zeros(5),
            targets,
            NameColumn.from_names("pqqrr"),
            models=NameColumn.from_names("aabcb"),
        )
    )
    assert (codes.probe.tolist(), codes.model.tolist()) == ([0, 0, 0, 1, 1], [0, 0, 0, 1, 0])


@pytest.mark.parametrize(
    "invalid_call",
    [
        lambda: Roc.of([1, 2], [1, 1]),
        lambda: Roc.of([NAN, 2], [1, 0]),
        lambda: Roc.of([1, 2, 3], [1, 0]),
        lambda: Roc.of([1, 2], [1, 0]).fnmr_at(5),
        lambda: count_errors([1, 2], [1, 0], NAN),
        lambda: Cost(prior=1),
        lambda: compute_rate_interval([], []),
        lambda: Searches.of(create_score_matrix(np.eye(2), "ab", "ab")).fpir(0),
    ],
)
def test_invalid_arguments_are_rejected(invalid_call):
    with pytest.raises(TalkprintError):
        invalid_call()


def test_summary_json_keys():
    scores = create_score_matrix([[2, 0], [0, 1], [1, 0]], "abx", "ab")
    result = json.loads(json.dumps(summarise(scores, threshold=1).as_dict()))
    assert " ".join(result) == (
        "trials targets nontargets failures target_failures failure_rate eer eer_interval "
        "eer_with_failures eer_definition resampled min_dcf act_dcf cost cllr min_cllr "
        "fnmr_at_fmr at_threshold identification"
    )
    assert result["cost"] == {"prior": 0.01, "miss": 1, "false_match": 1}
    assert result["at_threshold"] == {
        "threshold": 1,
        "false_matches": 1,
        "nontargets": 4,
        "false_non_matches": 0,
        "targets": 2,
        "fmr": 0.25,
        "fnmr": 0,
    }
    assert " ".join(result["identification"]) == (
        "probes strangers errors rank1 rank1_interval cmc fnir_at_fpir"
    )
