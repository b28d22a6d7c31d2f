"""Wu's experiments. The weights and their estimator are fitted on enrollment clips alone.

Usage: python benchmarks/wu.py [table] [search] [segments]
"""

from collections import defaultdict
from functools import cache

import numpy as np
from common import TIMIT, select_sections
from papers import (
    compare_clip,
    extract_enrollments,
    find_rank1_errors,
    format_errors,
    load_features,
    load_session_split,
    print_table,
    stack_expert_scores,
    stack_fused_scores,
)

from talkprint.baselines.sigma_pi import LAG_SECONDS, SPAN_SECONDS, compute_sigma_pi
from talkprint.baselines.wu import EXPERT_NAMES, add_white_noise
from talkprint.models.regression import fit_svr, predict_svr
from talkprint.recognition import RecognitionPipeline
from talkprint.recognition.systems import BUILT_IN_SYSTEMS, load_background

CORPUS_TITLES = {"deepfake-timit": f"{TIMIT}, free speech", "grid": "grid, prompted"}
SYSTEM, SNRS_DB, HOP_SECONDS = BUILT_IN_SYSTEMS["wu-estimated"], (30, 20, 10, 0), 0.011


@cache
def enroll_corpus(corpus):
    """Return the adapted pipeline, the references, the enrollment clips and the probe entries."""
    enrollment, probes = load_session_split(corpus)
    pipeline = RecognitionPipeline(SYSTEM, load_background())
    return *pipeline.enroll_people(extract_enrollments(pipeline, enrollment)), enrollment, probes


def build_fusion_states(state, snr_db):
    """Return the fusion's state for each method of choosing the weight."""
    snrs_db, target_weights = state["targets"]
    fixed = {key: value for key, value in state.items() if not key.startswith("svr")}
    oracle_weight = np.interp(snr_db, snrs_db.clip(max=SNRS_DB[0]), target_weights)
    return {
        "fixed weight, best in clean audio": fixed | {"weight": target_weights[-1]},
        "fixed weight, best over all SNRs": fixed,
        "best weight for the mean SNR": fixed | {"weight": oracle_weight},
        "estimated weight": state,
    }


def print_error_table():
    for corpus, title in CORPUS_TITLES.items():
        pipeline, references, _, probes = enroll_corpus(corpus)
        state, names = pipeline.fusion_state, references.names
        speakers, rows, columns = [entry.speaker for entry in probes], defaultdict(list), []
        for suffix in "", "~":
            pooled = defaultdict(list)
            for snr_db in SNRS_DB:
                clips = (load_features(entry, f"white@{snr_db}{suffix}") for entry in probes)
                comparisons = [compare_clip(pipeline, references, clip) for clip in clips]
                scores = {
                    name: stack_expert_scores(comparisons, name, names) for name in EXPERT_NAMES
                }
                for label, variant in build_fusion_states(state, snr_db).items():
                    scores[label] = stack_fused_scores(comparisons, SYSTEM.fusion, variant, names)
                for label, values in scores.items():
                    rows[label].append(find_rank1_errors(values, speakers, names).sum())
                    pooled[label].append(values)
            for label, parts in pooled.items():
                rows[label].append(format_errors(np.vstack(parts), speakers * len(SNRS_DB), names))
            columns += [*(f"{snr_db}{suffix}" for snr_db in SNRS_DB), f"all{suffix}"]
        description = (
            f"errors of {len(probes)} by SNR in dB of white noise (~ varying; 95 % intervals)"
        )
        print_table(f"{title}: {description}", columns, rows)
        targets = ", ".join(
            f"{weight:.2f} at {snr_db:g} dB" for snr_db, weight in state["targets"].T
        )
        print(f"\nTarget weights: {targets}. Over all SNRs: {state['weight']:.2f}.")


@cache
def build_examples(corpus):
    """Return the MFCCs, target weight and speaker fold of each enrollment clip at each SNR."""
    pipeline, _, enrollment, _ = enroll_corpus(corpus)
    examples = [
        (clip if snr_db == np.inf else add_white_noise(clip, snr_db), weight, index % 2)
        for index, clips in enumerate(enrollment.values())
        for clip in clips
        for snr_db, weight in pipeline.fusion_state["targets"].T
    ]
    clips, weights, folds = zip(*examples, strict=True)
    return [c.streams["mfcc_energy"].values for c in clips], np.array(weights), np.array(folds)


def compute_weight_errors(
    corpus, segment_seconds, lag_seconds=LAG_SECONDS, span_seconds=SPAN_SECONDS
):
    """Return eq. 3, times 1000, on the training speakers and on the held-out speakers."""
    mfccs, weights, folds = build_examples(corpus)
    length, lag, span = (
        round(s / HOP_SECONDS) for s in (segment_seconds, lag_seconds, span_seconds)
    )
    segments = (mfcc[max(0, (len(mfcc) - length) // 2) :][:length] for mfcc in mfccs)
    inputs, errors = np.array([compute_sigma_pi(segment, lag, span) for segment in segments]), []
    for is_training in folds == 0, folds == 1:
        svr = fit_svr(inputs[is_training], weights[is_training])
        squared_errors = (predict_svr(svr, inputs).clip(0, 1) - weights) ** 2
        errors.append([squared_errors[is_training].mean(), squared_errors[~is_training].mean()])
    return [f"{1000 * error:.1f}" for error in np.mean(errors, axis=0)]


def print_parameter_search():
    lags_ms, spans_ms = range(100, 1001, 100), range(50, 301, 50)
    for corpus, title in CORPUS_TITLES.items():
        rows = {
            f"Δt {span}": [
                compute_weight_errors(corpus, 2, lag / 1000, span / 1000)[1] for lag in lags_ms
            ]
            for span in spans_ms
        }
        description = "held-out weight error (MSE x 1000), 2 s segments, by t0 and Δt in ms"
        print_table(f"{title}: {description}", lags_ms, rows)


def print_segment_errors():
    durations, rows = (0.25, 0.5, 1, 1.5, 2, 2.5, 3), {}
    for corpus, title in CORPUS_TITLES.items():
        errors = (compute_weight_errors(corpus, seconds) for seconds in durations)
        rows[f"{title}, training"], rows[f"{title}, held out"] = zip(*errors, strict=True)
    print_table("Weight error (MSE x 1000) by segment length in seconds", durations, rows)


SECTIONS = {
    "table": print_error_table,
    "search": print_parameter_search,
    "segments": print_segment_errors,
}

if __name__ == "__main__":
    for section in select_sections(SECTIONS, __doc__):
        SECTIONS[section]()
