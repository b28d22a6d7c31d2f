"""Helpers shared by the benchmarks of the papers' systems."""

from dataclasses import replace

import numpy as np
from common import print_markdown, split_by_session
from paths import CACHE

from talkprint.core.templates import EnrollmentFeatures
from talkprint.core.text import tokenize_text
from talkprint.corpus import Scores
from talkprint.degradations import parse_condition
from talkprint.errors import ClipError
from talkprint.metrics import Roc, compute_eer_interval, compute_rate_interval
from talkprint.training.feature_cache import FeatureCache

FEATURE_CACHE = FeatureCache(CACHE)


def load_features(entry, condition="clean"):
    features = FEATURE_CACHE.get_features(entry.clip, parse_condition(condition))
    return replace(features, words=tokenize_text(entry.text))


def group_by_speaker(entries):
    speakers = {}
    for entry in entries:
        speakers.setdefault(entry.speaker, []).append(entry)
    return speakers


def load_session_split(corpus):
    """Return each speaker's features of session 1, and the entries of the later sessions."""
    enrollment, probes = split_by_session(corpus)
    speakers = group_by_speaker(enrollment).items()
    return {name: [*map(load_features, entries)] for name, entries in speakers}, probes


def extract_enrollments(pipeline, clips_by_speaker):
    return {name: [*map(pipeline.extract_enrollment, c)] for name, c in clips_by_speaker.items()}


def compare_clip(pipeline, references, clip):
    """Return each expert's uncalibrated `ComparisonScores`, or none for an unusable clip."""
    try:
        features = EnrollmentFeatures(pipeline.extract_expert_features(clip, enrolling=False))
    except ClipError:
        return {}
    return next(pipeline.create_trials(features, references, "")).comparisons


def stack_expert_scores(comparisons, expert_name, names):
    """Return one expert's scores (N, P) from N results of `compare_clip`. NaN if it abstained."""
    missing = np.full(len(names), np.nan)
    return np.array([c[expert_name].scores if expert_name in c else missing for c in comparisons])


def stack_fused_scores(comparisons, fusion, state, names):
    """Return the fused LLRs (N, P) of N results of `compare_clip`."""
    missing = np.full(len(names), np.nan)
    return np.array([fusion.fuse_scores(state, c).llr if c else missing for c in comparisons])


def find_rank1_errors(scores, speakers, names):
    """Return (N,) bool, given scores (N, P). A missing target score is an error."""
    scores, targets = np.nan_to_num(scores, nan=-np.inf), np.equal.outer(speakers, names)
    return scores[targets] <= np.where(targets, -np.inf, scores).max(axis=1)


def format_errors(scores, speakers, names):
    """Format the count of identification errors, with its 95 % interval."""
    errors = find_rank1_errors(scores, speakers, names)
    low, high = np.multiply(compute_rate_interval(errors, speakers), len(errors))
    return f"{errors.sum()} ({low:.0f}-{high:.0f})"


def format_eer(scores, speakers, names, *, non_mated_only=False):
    """Format the EER in percent, with its 95 % interval. A missing score is a rejection."""
    scores = np.nan_to_num(scores, nan=-1e9)
    if non_mated_only:
        is_excluded = np.isin(speakers, names)[:, None] & np.not_equal.outer(speakers, names)
        scores = np.where(is_excluded, np.nan, scores)
    probes = list(map(str, range(len(speakers))))
    trials = Scores.from_matrix(scores, probes=probes, probe_speakers=speakers, models=names)
    (low, high), eer = compute_eer_interval(trials), Roc.of(trials.values, trials.targets).eer()
    return f"{100 * eer:.1f} ({100 * low:.0f}-{100 * high:.0f})"


def print_table(title, columns, cells_by_label):
    rows = ([label, *cells] for label, cells in cells_by_label.items())
    print_markdown(title, ["", *map(str, columns)], rows)
