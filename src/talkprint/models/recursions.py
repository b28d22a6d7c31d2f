"""The Viterbi and forward-backward recursions, compiled with Numba.

The emission of a node at step t combines `emissions[offsets[t, stream] + states[node, stream]]`
over the streams, so densities are neither resampled to a common frame rate nor expanded to the
product state space. The arcs are a CSR matrix by target node (see `graphs.Graph`).
"""

import numpy as np
from numba import njit

LOG_ZERO = -1e30  # finite, as fastmath requires
# Floors relative to the step's best path and best density. They prevent underflow, so that even
# an incorrect transcript has an alignment.
MIN_FORWARD_PROBABILITY, MIN_LOG_DENSITY = 1e-170, -140.0


@njit(cache=True, nogil=True, fastmath=True)
def run_viterbi(
    emissions: np.ndarray,
    offsets: np.ndarray,
    states: np.ndarray,
    initial_weights: np.ndarray,
    final_weights: np.ndarray,
    arc_sources: np.ndarray,
    arc_offsets: np.ndarray,
    arc_weights: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the best paths (T, P) of P speakers, and step scores (T, P) that sum to their scores.

    `emissions` (rows, P) and the weights are float32 log probabilities. Speakers are the
    innermost axis, which the compiler vectorizes.
    """
    step_count, node_count, speaker_count = len(offsets), len(states), emissions.shape[1]
    trellis = np.empty((step_count, node_count, speaker_count), np.float32)
    normalizers = np.zeros((step_count, speaker_count), np.float32)  # preserve float32 precision
    score = np.empty(speaker_count, np.float32)
    # Explicit indices: the reference counting of array views would dominate the run time.
    for t in range(step_count):
        maximum = np.full(speaker_count, LOG_ZERO, np.float32)
        for node in range(node_count):
            initial = initial_weights[node] if t == 0 else np.float32(LOG_ZERO)
            for p in range(speaker_count):
                score[p] = initial
            for arc in range(arc_offsets[node], arc_offsets[node + 1] if t else arc_offsets[node]):
                source, weight = arc_sources[arc], arc_weights[arc]
                for p in range(speaker_count):
                    score[p] = max(score[p], trellis[t - 1, source, p] + weight)
            for stream in range(offsets.shape[1]):
                row = offsets[t, stream] + states[node, stream]
                for p in range(speaker_count):
                    score[p] += emissions[row, p]
            for p in range(speaker_count):
                trellis[t, node, p] = score[p]
                maximum[p] = max(maximum[p], score[p])
        normalizers[t] = maximum
        for node in range(node_count):
            for p in range(speaker_count):
                trellis[t, node, p] -= maximum[p]

    paths = np.empty((step_count, speaker_count), np.int64)
    step_scores = np.empty((step_count, speaker_count))
    for p in range(speaker_count):
        node = int(np.argmax(trellis[-1, :, p] + final_weights))
        node_score = trellis[-1, node, p] + final_weights[node]
        for t in range(step_count - 1, -1, -1):
            paths[t, p], best_score, predecessor, predecessor_score = node, -np.inf, node, 0.0
            for arc in range(arc_offsets[node], arc_offsets[node + 1] if t else arc_offsets[node]):
                source_score = trellis[t - 1, arc_sources[arc], p]
                if arc == arc_offsets[node] or source_score + arc_weights[arc] > best_score:
                    best_score = source_score + arc_weights[arc]
                    predecessor, predecessor_score = int(np.int64(arc_sources[arc])), source_score
            step_scores[t, p] = node_score + normalizers[t, p] - predecessor_score
            node, node_score = predecessor, predecessor_score
    return paths, step_scores


@njit(cache=True, nogil=True, error_model="numpy")
def run_forward_backward(
    emissions: np.ndarray,
    offsets: np.ndarray,
    states: np.ndarray,
    initial_weights: np.ndarray,
    final_weights: np.ndarray,
    arc_sources: np.ndarray,
    arc_offsets: np.ndarray,
    arc_weights: np.ndarray,
) -> tuple[float, np.ndarray, np.ndarray]:
    """Return the log-likelihood, the node posteriors (T, N) and the expected arc counts (A,).

    `emissions` (rows,) and the weights are probabilities, so the inner loops need no exp or log.
    """
    step_count, node_count = len(offsets), len(states)
    predicted, alpha = np.empty((step_count, node_count)), np.empty((step_count, node_count))
    log_likelihood = 0.0
    for t in range(step_count):
        scale = 0.0
        for node in range(node_count):
            total = 0.0 if t else initial_weights[node]
            for arc in range(arc_offsets[node], arc_offsets[node + 1] if t else arc_offsets[node]):
                total += alpha[t - 1, arc_sources[arc]] * arc_weights[arc]
            predicted[t, node] = total
            for stream in range(offsets.shape[1]):
                total *= emissions[offsets[t, stream] + states[node, stream]]
            alpha[t, node] = total
            scale += total
        log_likelihood += np.log(scale)
        for node in range(node_count):
            if alpha[t, node] > 0:
                alpha[t, node] = max(alpha[t, node] / scale, MIN_FORWARD_PROBABILITY)

    # The backward pass distributes each node's posterior over its incoming arcs.
    posteriors, arc_counts = np.zeros((step_count, node_count)), np.zeros(len(arc_sources))
    final = alpha[-1] * final_weights
    posteriors[-1] = final / final.sum()
    for t in range(step_count - 1, 0, -1):
        for node in range(node_count):
            if posteriors[t, node] > 1e-12:
                ratio = posteriors[t, node] / predicted[t, node]
                for arc in range(arc_offsets[node], arc_offsets[node + 1]):
                    arc_posterior = ratio * alpha[t - 1, arc_sources[arc]] * arc_weights[arc]
                    if arc_posterior > 1e-15:
                        posteriors[t - 1, arc_sources[arc]] += arc_posterior
                        arc_counts[arc] += arc_posterior
    return log_likelihood + np.log(final.sum()), posteriors, arc_counts
