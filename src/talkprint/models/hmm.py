"""Decoding and alignment for GMMs, HMMs, multi-stream HMMs and the AVCM.

Shapes: T steps, N graph nodes, S states, K components, D dimensions, P speakers.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from talkprint.models.gmm import DiagonalGmm
from talkprint.models.graphs import Graph, Topology


@dataclass(frozen=True, eq=False)
class Utterance:
    """Feature streams paired with a decoding graph.

    Attributes:
        frames: Each stream's (frames, D), at its own frame rate.
        frame_indices: (T, streams): the index of each stream's frame at each step.
    """

    graph: Graph
    frames: tuple[np.ndarray, ...]
    frame_indices: np.ndarray

    @staticmethod
    def from_frames(
        graph: Graph, frames: Sequence[np.ndarray], frame_indices: np.ndarray | None = None
    ) -> Utterance:
        """Create an utterance, repeating steps if there are fewer than `graph.min_frames`.

        Without `frame_indices`, all streams have one frame per step.
        """
        if frame_indices is None:
            frame_indices = np.arange(len(frames[0]))[:, None].repeat(len(frames), axis=1)
        repeat_count = -(-graph.min_frames // len(frame_indices))
        frame_indices = frame_indices.repeat(repeat_count, axis=0).astype(np.int64)
        return Utterance(graph, tuple(frames), frame_indices)


@dataclass(frozen=True)
class Alignment:
    """The result of the forward-backward algorithm."""

    log_likelihood: float
    posteriors: np.ndarray  # (T, N)
    transition_counts: np.ndarray  # (words, nodes, transitions)


@dataclass(frozen=True, eq=False)
class Hmm:
    """The parameters of a vocabulary, shared by all graphs over it.

    Attributes:
        emissions: Each stream's state mixtures.
        advance: (words, nodes, axes): the probability that an axis advances.
        exponents: The weight of each stream's log density.
    """

    topology: Topology
    emissions: tuple[DiagonalGmm, ...]
    advance_probabilities: np.ndarray
    exponents: tuple[float, ...] = (1.0, 1.0)

    @cached_property
    def log_transitions(self) -> np.ndarray:
        """(words, nodes, transitions) log probabilities."""
        per_axis = (self.advance_probabilities.astype(float) * self.topology.can_advance)[
            :, :, None
        ]
        probabilities = np.where(self.topology.transitions, per_axis, 1 - per_axis).prod(axis=3)
        return np.log(probabilities + 1e-300)

    def decode(
        self, utterance: Utterance, means: Sequence[np.ndarray] | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Run Viterbi decoding for P speakers at once.

        Args:
            means: Each stream's (P, S, K, D). By default this model's own, with P = 1.

        Returns:
            The best paths' nodes (T, P), and step scores (T, P) that sum to their log-likelihoods.
        """
        table, offsets = _flatten_emissions(self._compute_emissions(utterance, means), utterance)
        graph = utterance.graph
        if len(graph.states) == 1:  # a GMM has one path, and avoids the import of Numba
            paths = np.zeros((len(offsets), table.shape[1]), int)
            return paths, table[offsets].sum(axis=1, dtype=float)
        from talkprint.models.recursions import LOG_ZERO, run_viterbi

        initial, final, arc = (
            np.maximum(weights, LOG_ZERO, dtype=np.float32)
            for weights in graph.compute_weights(self.log_transitions)
        )
        arcs = graph.arc_sources, graph.arc_offsets, arc
        return run_viterbi(table, offsets, graph.local_states, initial, final, *arcs)

    def align(self, utterance: Utterance) -> Alignment:
        """Run the forward-backward algorithm."""
        graph, counts = utterance.graph, np.zeros(self.log_transitions.size + 1)
        tables = self._compute_emissions(utterance, None)
        maxima = [table.max(axis=1, keepdims=True) for table in tables]
        log_likelihood = sum(
            maximum[indices].sum(dtype=float)
            for maximum, indices in zip(maxima, utterance.frame_indices.T, strict=True)
        )
        posteriors = np.ones((len(utterance.frame_indices), 1))
        if len(graph.states) > 1:
            from talkprint.models.recursions import MIN_LOG_DENSITY, run_forward_backward

            normalized = [table - maximum for table, maximum in zip(tables, maxima, strict=True)]
            table, offsets = _flatten_emissions(normalized, utterance)
            densities = np.exp(np.maximum(table[:, 0], MIN_LOG_DENSITY, dtype=float))
            initial, final, arc = map(np.exp, graph.compute_weights(self.log_transitions))
            arcs = graph.arc_sources, graph.arc_offsets, arc
            normalized_log_likelihood, posteriors, arc_counts = run_forward_backward(
                densities, offsets, graph.local_states, initial, final, *arcs
            )
            log_likelihood += normalized_log_likelihood
            np.add.at(counts, graph.arc_transition_ids, arc_counts)
            np.add.at(counts, graph.final_transition_ids, posteriors[-1])
        return Alignment(
            log_likelihood, posteriors, counts[:-1].reshape(self.log_transitions.shape)
        )

    def select_emissions(self, graph: Graph) -> list[DiagonalGmm]:
        """Return each stream's mixtures for `graph.unique_states`. The result is cached."""
        if graph not in self._emission_cache:
            streams = zip(self.emissions, graph.unique_states, strict=True)
            self._emission_cache[graph] = [gmm.select_states(states) for gmm, states in streams]
        return self._emission_cache[graph]

    @cached_property
    def _emission_cache(self) -> dict[Graph, list[DiagonalGmm]]:
        return {}

    def _compute_emissions(
        self, utterance: Utterance, means: Sequence[np.ndarray] | None
    ) -> list[np.ndarray]:
        """Return each stream's weighted log densities (frames, unique states, P)."""
        tables = []
        for stream, gmm in enumerate(self.select_emissions(utterance.graph)):
            frames, states = utterance.frames[stream], utterance.graph.unique_states[stream]
            if means is None:
                table = gmm.compute_log_density(frames)[..., None]
            else:
                table = gmm.compute_adapted_log_densities(frames, means[stream][:, states])
            table *= self.exponents[stream]
            tables.append(table)
        return tables


def _flatten_emissions(
    tables: Sequence[np.ndarray], utterance: Utterance
) -> tuple[np.ndarray, np.ndarray]:
    """Return one table (rows, P), and each step's first row in it (T, streams)."""
    flattened = [table.reshape(-1, table.shape[2]) for table in tables]
    stream_offsets = np.cumsum([0, *map(len, flattened[:-1])])
    offsets = utterance.frame_indices * [table.shape[1] for table in tables] + stream_offsets
    table = np.concatenate(flattened) if len(flattened) > 1 else flattened[0]
    return table, offsets.astype(np.uint32)
