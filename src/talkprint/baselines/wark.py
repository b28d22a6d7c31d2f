"""Wark, Sridharan and Chandran: cohort-normalized GMMs and HMMs, fused by standard error."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from talkprint.core.templates import ExpertFeatures
from talkprint.core.tensors import (
    Tensors,
    add_prefix,
    flatten_tensors,
    select_prefix,
    subsample_uniformly,
    unflatten_tensors,
)
from talkprint.experts.base import BackgroundSpeaker
from talkprint.experts.gmm_hmm import (
    AUDIO_HMM,
    MIN_RETRAINING_PEOPLE,
    UNIT_COUNT,
    VIDEO_HMM,
    GmmHmmExpert,
)
from talkprint.features import ClipFeatures, Stream
from talkprint.features.audio.spectra import compute_cepstra
from talkprint.features.streams import append_deltas
from talkprint.models.acoustic_model import HmmConfig
from talkprint.models.cohorts import compute_divergences, select_cohort
from talkprint.models.graphs import Topology
from talkprint.models.training import GMM_TOPOLOGY
from talkprint.scoring.fusion import ComparisonScores, FusedScores, Fusion, Trial, list_expert_names
from talkprint.scoring.linear import (
    CALIBRATION,
    calibrate_weighted_sum,
    collect_scores,
    fit_expert_calibrations,
    fit_logistic_calibration,
)

CEPSTRUM_COUNT = 19
BACKGROUND_CANDIDATE_COUNT = 12  # background speakers who complete a small gallery's cohorts
MAX_DIVERGENCE_CLIPS = 2  # of each person, to measure how close two people are
MIN_ADAPTATION_TRIALS = 10  # of target trials, and of non-target trials

# Stored keys.
_BACKGROUND_CANDIDATES, _COHORT_MASK, _WEIGHT_SUFFIX = "strangers", "cohort", ".weight"
_CANDIDATE_SCORES, _CANDIDATE_MEANS, _CANDIDATE_CLIPS = (
    "cohort.table",
    "cohort.means",
    "cohort.data",
)


class WarkExpert(GmmHmmExpert):
    """Omits cepstral mean normalization: over a few seconds, much of the mean is the speaker."""

    def extract_features(
        self, state: Tensors, features: ClipFeatures, *, enrolling: bool
    ) -> ExpertFeatures:
        if "mfcc_cmn" in self.streams and (mel := features.streams.get("mel")):
            mfcc = Stream(mel.times, append_deltas(compute_cepstra(mel.values, CEPSTRUM_COUNT)))
            features = replace(features, streams={**features.streams, "mfcc_cmn": mfcc})
        return super().extract_features(state, features, enrolling=enrolling)


class WarkCohortExpert(WarkExpert):
    """Scores the mean log-likelihood (eq. 4, 7) against a close and far cohort (eq. 5)."""

    def train_background(self, speakers: Sequence[BackgroundSpeaker]) -> Tensors:
        state = super().train_background(speakers)
        candidates = [
            self._extract_tensors(state, speakers[index].clips[:MAX_DIVERGENCE_CLIPS])
            for index in subsample_uniformly(range(len(speakers)), BACKGROUND_CANDIDATE_COUNT)
        ]
        return state | add_prefix(_BACKGROUND_CANDIDATES, _flatten_people(candidates))

    def fit_adaptation(self, state: Tensors, people: Sequence[Sequence[ExpertFeatures]]) -> Tensors:
        """Also store the cohort candidates: their models, some clips, and their cross scores."""
        adaptation = super().fit_adaptation(state, people)
        state = state | adaptation
        candidates = [[clip.tensors for clip in clips] for clips in people]
        if len(people) < MIN_RETRAINING_PEOPLE:
            candidates += _unflatten_people(select_prefix(_BACKGROUND_CANDIDATES, state))
        references = [self._adapt_means(state, clips) for clips in candidates]
        means = {
            key: np.stack([reference[key] for reference in references]) for key in references[0]
        }
        candidates = [clips[:MAX_DIVERGENCE_CLIPS] for clips in candidates]
        cross_scores = np.array([self._score_clips(state, [means], clips) for clips in candidates])
        return {
            **adaptation,
            _CANDIDATE_SCORES: cross_scores,
            **add_prefix(_CANDIDATE_MEANS, means),
            **add_prefix(_CANDIDATE_CLIPS, _flatten_people(candidates)),
        }

    def create_reference(self, state: Tensors, clips: Sequence[ExpertFeatures]) -> Tensors:
        reference = super().create_reference(state, clips)
        if _CANDIDATE_SCORES not in state:
            return reference
        cross_scores, candidates = state[_CANDIDATE_SCORES], select_prefix(_CANDIDATE_MEANS, state)
        stack = {key: means[None] for key, means in reference.items()}
        target_clips = [clip.tensors for clip in clips[:MAX_DIVERGENCE_CLIPS]]
        target_scores = self._score_clips(state, [stack, candidates], target_clips)
        candidate_scores = [
            self._score_clips(state, [stack], candidate_clips)[0]
            for candidate_clips in _unflatten_people(select_prefix(_CANDIDATE_CLIPS, state))
        ]
        distances = (
            target_scores[0] - target_scores[1:] + cross_scores.diagonal() - candidate_scores
        )
        others = np.flatnonzero([not np.array_equal(reference["0"], m) for m in candidates["0"]])
        divergences = compute_divergences(cross_scores)[np.ix_(others, others)]
        cohort = others[select_cohort(distances[others], divergences)]
        return reference | {_COHORT_MASK: np.isin(np.arange(len(cross_scores)), cohort)}

    def score_probe(self, state: Tensors, references: Tensors, probe: ExpertFeatures) -> np.ndarray:
        if (is_cohort := references.get(_COHORT_MASK)) is None:
            return super().score_probe(state, references, probe)
        stacks = [references, select_prefix(_CANDIDATE_MEANS, state)]
        scores = self._score_clips(state, stacks, [probe.tensors])
        cohort_scores = np.where(is_cohort, scores[len(is_cohort) :], -np.inf)
        log_mean = np.logaddexp.reduce(cohort_scores, axis=1) - np.log(is_cohort.sum(axis=1))
        return (scores[: len(is_cohort)] - log_mean)[None]

    def _score_clips(
        self, state: Tensors, stacks: Sequence[Tensors], clips: Sequence[Tensors]
    ) -> np.ndarray:
        """Return (P,): the mean log-likelihood of the clips under each stacked reference."""
        return np.mean([self._score_windows(state, stacks, c).sum(axis=0) for c in clips], axis=0)


class StandardErrorFusion(Fusion):
    """Eq. 9 and 10: the expert whose scores have the lower standard error gets more weight."""

    def train_background(self, trials: Sequence[Trial]) -> Tensors:
        names = list_expert_names(trials)
        scores, targets = collect_scores(trials, names)
        weights = compute_standard_error_weights(scores, targets)
        state = {name + _WEIGHT_SUFFIX: np.array(w) for name, w in zip(names, weights, strict=True)}
        state[CALIBRATION] = fit_logistic_calibration(scores @ weights, targets)
        return state | fit_expert_calibrations(trials)

    def fit_adaptation(self, state: Tensors, run_trials: Callable[[], Sequence[Trial]]) -> Tensors:
        trials = run_trials()
        _, targets = collect_scores(trials, list(_get_weights(state)))
        has_enough_trials = min(targets.sum(), (~targets).sum()) >= MIN_ADAPTATION_TRIALS
        return self.train_background(trials) if has_enough_trials else {}

    def fuse_scores(
        self, state: Tensors, comparisons: Mapping[str, ComparisonScores]
    ) -> FusedScores:
        scores, weights = {name: c.scores for name, c in comparisons.items()}, _get_weights(state)
        weighted_sum = sum(weight * scores.get(name, np.nan) for name, weight in weights.items())
        return calibrate_weighted_sum(state, scores, weights, np.asarray(weighted_sum))


def compute_standard_error_weights(scores: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Return weights (experts,) inversely proportional to the standard errors of (N, experts)."""
    if targets.all() or not targets.any():
        return np.full(scores.shape[1], 1 / scores.shape[1])
    variances = sum(scores[mask].var(axis=0) / mask.sum() for mask in (targets, ~targets))
    inverse_errors = 1 / np.sqrt(variances + 1e-12)
    return inverse_errors / inverse_errors.sum()


def _get_weights(state: Tensors) -> Tensors:
    return {
        key.removesuffix(_WEIGHT_SUFFIX): weight.reshape(1)
        for key, weight in state.items()
        if key.endswith(_WEIGHT_SUFFIX)
    }


def _flatten_people(people: Sequence[Sequence[Tensors]]) -> Tensors:
    return flatten_tensors([flatten_tensors(clips) for clips in people])


def _unflatten_people(tensors: Tensors) -> list[list[Tensors]]:
    return [unflatten_tensors(person) for person in unflatten_tensors(tensors)]


_AUDIO, _VIDEO = ("mfcc_cmn",), ("lip_color_profiles",)
_MULTI_STREAM_HMM = HmmConfig(Topology((5,), streams=2), 3, UNIT_COUNT, exponents=(0.7, 0.3))

STATIC_EXPERTS = {
    "voice": WarkCohortExpert("wark-voice-gmm", _AUDIO, HmmConfig(GMM_TOPOLOGY, 64, 0)),
    "lips": WarkCohortExpert("wark-lips-gmm", _VIDEO, HmmConfig(GMM_TOPOLOGY, 16, 0)),
}
DYNAMIC_EXPERTS = {
    "voice": WarkCohortExpert("wark-voice-hmm", _AUDIO, AUDIO_HMM),
    "lips": WarkCohortExpert("wark-lips-hmm", _VIDEO, VIDEO_HMM),
}
MULTI_STREAM_EXPERTS = {"both": WarkExpert("wark-both-hmm", _AUDIO + _VIDEO, _MULTI_STREAM_HMM)}
