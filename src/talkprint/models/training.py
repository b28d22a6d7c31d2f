"""Embedded Baum-Welch training from a flat start, and MAP speaker adaptation."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from talkprint.models.gmm import (
    DiagonalGmm,
    SufficientStatistics,
    accumulate_statistics,
    map_adapt_means,
    split_components,
    update_gmm,
)
from talkprint.models.graphs import Topology, build_loop_graph
from talkprint.models.hmm import Hmm, Utterance

VARIANCE_FLOOR = 0.01  # as a fraction of the global variance
MIN_TRANSITION_PROBABILITY = 0.01  # keeps every speaking rate possible
GMM_TOPOLOGY = Topology((1,))


@dataclass(frozen=True)
class HmmStatistics:
    """The result of an E step."""

    log_likelihood: float
    streams: list[SufficientStatistics]
    transition_counts: np.ndarray  # (words, nodes, transitions)


def run_e_step(hmm: Hmm, utterances: Sequence[Utterance]) -> HmmStatistics:
    """Accumulate the emission and transition statistics of `utterances`."""
    log_likelihood, transition_counts = 0.0, np.zeros(hmm.log_transitions.shape)
    totals = [SufficientStatistics.create_zeros(gmm) for gmm in hmm.emissions]
    for utterance in utterances:
        graph = utterance.graph
        if len(graph.states) == 1:  # a GMM needs no alignment pass
            statistics = accumulate_statistics(hmm.emissions[0], utterance.frames[0])
            totals[0].add_statistics(statistics, np.zeros(1, int))
            log_likelihood += statistics.log_likelihood
            continue
        alignment = hmm.align(utterance)
        log_likelihood += alignment.log_likelihood
        transition_counts += alignment.transition_counts
        for stream, gmm in enumerate(hmm.select_emissions(graph)):
            frames, states = utterance.frames[stream], graph.unique_states[stream]
            offsets = utterance.frame_indices[:, stream, None] * len(states)
            cells = (offsets + graph.local_states[:, stream]).ravel()
            counts = np.bincount(cells, alignment.posteriors.ravel(), len(frames) * len(states))
            occupancy = counts.reshape(len(frames), -1).astype(np.float32)
            totals[stream].add_statistics(accumulate_statistics(gmm, frames, occupancy), states)
    return HmmStatistics(log_likelihood, totals, transition_counts)


def run_m_step(hmm: Hmm, statistics: HmmStatistics, variance_floors: Sequence[np.ndarray]) -> Hmm:
    """Re-estimate emissions and transitions. `variance_floors` holds each stream's (D,)."""
    topology, counts = hmm.topology, statistics.transition_counts
    advance_counts = counts @ topology.transitions * topology.can_advance
    visit_counts = counts.sum(axis=2, keepdims=True) * topology.can_advance
    if not topology.coupled:
        for axis, coordinates in enumerate(topology.nodes.T):
            is_tied = coordinates[:, None] == coordinates
            for table in advance_counts, visit_counts:
                table[..., axis] = table[..., axis] @ is_tied
    estimates = advance_counts / np.maximum(visit_counts, 1e-6)
    probabilities = np.where(visit_counts > 1e-6, estimates, hmm.advance_probabilities)
    emissions = map(update_gmm, hmm.emissions, statistics.streams, variance_floors, strict=True)
    return replace(
        hmm,
        emissions=tuple(emissions),
        advance_probabilities=probabilities.clip(
            MIN_TRANSITION_PROBABILITY, 1 - MIN_TRANSITION_PROBABILITY
        ),
    )


def create_flat_start(topology: Topology, word_count: int, utterances: Sequence[Utterance]) -> Hmm:
    """Return an HMM of silence and `word_count` words, with the global Gaussian in every state."""
    emissions = []
    for stream in range(topology.streams):
        frames = np.concatenate([utterance.frames[stream] for utterance in utterances])
        mean, variance = frames.mean(axis=0, dtype=float), frames.var(axis=0, dtype=float) + 1e-6
        state_count = 1 + word_count * topology.count_states(stream)
        means, variances = (np.tile(row, (state_count, 1, 1)) for row in (mean, variance))
        emissions.append(DiagonalGmm(np.ones((state_count, 1)), means, variances))
    per_axis = 0.04 * np.array(topology.shape)  # a mean word duration of 25 steps
    probabilities = np.tile(per_axis, (1 + word_count, len(topology.nodes), 1))
    return Hmm(topology, tuple(emissions), probabilities)


def train_hmm(
    hmm: Hmm,
    utterances: Sequence[Utterance],
    component_count: int,
    *,
    iterations: int = 4,
    variance_floor: float = VARIANCE_FLOOR,
) -> Hmm:
    """Run EM from `hmm`, doubling each state's Gaussians until there are `component_count`.

    Args:
        iterations: Per mixture size. The sizes 1 and `component_count` get twice as many.
        variance_floor: As a fraction of the global variance.
    """
    global_gmms = create_flat_start(hmm.topology, 0, utterances).emissions
    variance_floors = [variance_floor * gmm.variances[0, 0] for gmm in global_gmms]
    while True:
        size = hmm.emissions[0].weights.shape[1]
        for _ in range(iterations * (2 if size in (1, component_count) else 1)):
            hmm = run_m_step(hmm, run_e_step(hmm, utterances), variance_floors)
        if size >= component_count:
            return hmm
        emissions = (split_components(gmm, min(2 * size, component_count)) for gmm in hmm.emissions)
        hmm = replace(hmm, emissions=tuple(emissions))


def train_gmm(frames: np.ndarray, component_count: int, *, iterations: int = 4) -> DiagonalGmm:
    """Return a one-state mixture of `component_count` Gaussians, fitted to `frames` (T, D)."""
    utterances = [Utterance.from_frames(build_loop_graph(GMM_TOPOLOGY, ()), [frames])]
    hmm = create_flat_start(GMM_TOPOLOGY, 0, utterances)
    return train_hmm(hmm, utterances, component_count, iterations=iterations).emissions[0]


def adapt_hmm_means(
    hmm: Hmm, utterances: Sequence[Utterance], relevance: float
) -> list[np.ndarray]:
    """Return each stream's MAP-adapted means (S, K, D). See `map_adapt_means` for `relevance`."""
    streams = zip(hmm.emissions, run_e_step(hmm, utterances).streams, strict=True)
    return [map_adapt_means(gmm, statistics, relevance).means for gmm, statistics in streams]
