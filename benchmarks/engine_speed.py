"""Compares the HMM engine's CPU time with hmmlearn's, on synthetic frames and one thread.

Usage: python benchmarks/engine_speed.py
"""

import logging
import subprocess
import sys
import time
import timeit
import tracemalloc
from dataclasses import replace
from functools import partial

import numpy as np
from common import print_markdown
from hmmlearn.hmm import GMMHMM
from threadpoolctl import threadpool_limits

from talkprint.models.acoustic_model import AcousticModel, FeatureSequence, HmmConfig
from talkprint.models.gmm import DiagonalGmm
from talkprint.models.graphs import Topology, build_sentence_graph
from talkprint.models.hmm import Hmm, Utterance
from talkprint.models.training import run_e_step, run_m_step

HMM, AVCM = Topology((5,)), Topology((5, 3), 2)
# The sizes in Wu's paper.
SPEAKER_COUNT, WORD_COUNT, COMPONENT_COUNT, DIMENSIONS, FRAME_RATE = 60, 6, 3, (28, 6), 90
UNIT_COUNT = 24
SENTENCE = tuple(range(1, WORD_COUNT + 1))
COUNT_CACHE_MISSES = """
import numpy as np
from talkprint.models import graphs, hmm, recursions, training
topology = graphs.Topology((2,))
graph = graphs.build_sentence_graph(topology, (1,))
utterance = hmm.Utterance.from_frames(graph, [np.eye(4, dtype="f")])
model = training.create_flat_start(topology, 1, [utterance])
model.decode(utterance), model.align(utterance)
functions = recursions.run_viterbi, recursions.run_forward_backward
print(sum(len(function.stats.cache_misses) for function in functions))
"""
rng = np.random.default_rng(0)


def measure_cpu_seconds(function, repeat_count=7):
    return min(timeit.repeat(function, timer=time.process_time, repeat=repeat_count, number=1))


def measure_peak_megabytes(function):
    tracemalloc.start()
    function()
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak_bytes / 1e6


def create_random_hmm(topology, word_count=WORD_COUNT):
    """Return an HMM, and each stream's means for every speaker."""
    emissions = []
    for stream in range(topology.streams):
        shape = 1 + word_count * topology.count_states(stream), COMPONENT_COUNT, DIMENSIONS[stream]
        weights = np.full(shape[:2], 1 / COMPONENT_COUNT)
        emissions.append(DiagonalGmm(weights, rng.normal(size=shape), rng.uniform(0.5, 2, shape)))
    means = [
        rng.normal(gmm.means, 0.2, (SPEAKER_COUNT, *gmm.means.shape)).astype("f")
        for gmm in emissions
    ]
    probabilities = np.full((1 + word_count, *topology.nodes.shape), 0.1)
    return Hmm(topology, tuple(emissions), probabilities), means


def simulate_sequence(hmm, seconds, words=SENTENCE):
    """Sample frames from the states of `words` in order. Video has a third of the frame rate."""
    steps = np.arange(seconds * FRAME_RATE)
    frame_indices = np.column_stack([steps, steps // 3])[:, : hmm.topology.streams]
    frames = []
    for stream, gmm in enumerate(hmm.emissions):
        states = hmm.topology.get_word_states(np.array(words), stream).ravel()
        frame_count = frame_indices[-1, stream] + 1
        path = states[np.arange(frame_count) * len(states) // frame_count]
        components = rng.integers(COMPONENT_COUNT, size=frame_count)
        frames.append(rng.normal(gmm.means[path, components]).astype("f"))
    return FeatureSequence(tuple(frames), frame_indices, steps / FRAME_RATE, tuple(map(str, words)))


def simulate_utterance(hmm):
    sequence, graph = simulate_sequence(hmm, 3), build_sentence_graph(hmm.topology, SENTENCE)
    return Utterance.from_frames(graph, sequence.frames, sequence.rows)


def convert_to_hmmlearn(hmm, means):
    graph = build_sentence_graph(HMM, SENTENCE)
    gmm = replace(hmm.emissions[0], means=means.astype(float)).select_states(graph.states[:, 0])
    model = GMMHMM(len(graph.states), COMPONENT_COUNT, n_iter=1, init_params="")
    model._init = lambda *_: None  # it would run k-means and discard the result
    model.n_features = DIMENSIONS[0]
    model._init_covar_priors()
    model._fix_priors_shape()
    initial, _, arc_probabilities = map(np.exp, graph.compute_weights(hmm.log_transitions))
    transitions = np.zeros((len(graph.states),) * 2)
    transitions[graph.arc_sources, graph.arc_targets] = arc_probabilities
    model.startprob_, model.transmat_ = initial, transitions / transitions.sum(1, keepdims=True)
    model.weights_, model.means_, model.covars_ = gmm.weights, gmm.means, gmm.variances
    return model


def print_hmmlearn_comparison():
    (hmm, means), (avcm, avcm_means) = create_random_hmm(HMM), create_random_hmm(AVCM)
    utterances = [simulate_utterance(hmm) for _ in range(20)]
    frames = np.concatenate([utterance.frames[0] for utterance in utterances], dtype=float)
    lengths, variance_floors = [3 * FRAME_RATE] * len(utterances), [np.full(DIMENSIONS[0], 0.01)]
    baselines = [convert_to_hmmlearn(hmm, speaker_means) for speaker_means in means[0]]
    decoding_seconds = measure_cpu_seconds(lambda: hmm.decode(utterances[0], means), 30)
    timings = {
        "Scoring 60 speakers on 3 s of six words": (
            decoding_seconds,
            measure_cpu_seconds(lambda: [b.decode(frames[: lengths[0]]) for b in baselines], 3),
        ),
        "One EM iteration on 20 such sentences": (
            measure_cpu_seconds(
                lambda: run_m_step(hmm, run_e_step(hmm, utterances), variance_floors)
            ),
            measure_cpu_seconds(
                lambda: convert_to_hmmlearn(hmm, hmm.emissions[0].means).fit(frames, lengths), 3
            ),
        ),
    }
    rows = [
        [task, f"{seconds * 1e3:.1f} ms", f"{baseline * 1e3:.0f} ms", f"{baseline / seconds:.0f}x"]
        for task, (seconds, baseline) in timings.items()
    ]
    headers = ["Task", "talkprint", "hmmlearn", "Ratio"]
    print_markdown("Compared with hmmlearn, on synthetic frames", headers, rows)
    avcm_seconds = measure_cpu_seconds(
        partial(avcm.decode, simulate_utterance(avcm), avcm_means), 30
    )
    ratio = avcm_seconds / decoding_seconds
    print(f"\nThe AVCM scores in {avcm_seconds * 1e3:.1f} ms, {ratio:.1f}x the audio HMM.")


def print_cost_by_duration():
    durations, rows = (3, 12, 48), []
    hmm, means = create_random_hmm(HMM, UNIT_COUNT + WORD_COUNT)
    model = AcousticModel(
        HmmConfig(HMM, COMPONENT_COUNT, UNIT_COUNT), hmm, tuple(map(str, SENTENCE))
    )
    prompts = {
        "Free speech": [() for _ in durations],
        "Six words": [SENTENCE for _ in durations],
        "Two words a second": [SENTENCE * (seconds // 3) for seconds in durations],
    }
    for name, transcripts in prompts.items():
        cells = []
        for seconds, words in zip(durations, transcripts, strict=True):
            sequence = simulate_sequence(hmm, seconds, [UNIT_COUNT + w for w in words or SENTENCE])
            score = partial(
                model.score_frames, replace(sequence, words=tuple(map(str, words))), means
            )
            milliseconds = measure_cpu_seconds(score, 3) * 1e3
            cells.append(f"{milliseconds:.0f} ms, {measure_peak_megabytes(score):.0f} MB")
        rows.append([name, *cells])
    title = "Scoring 60 speakers, by the duration of a synthetic clip"
    print_markdown(title, ["Prompt", *(f"{seconds} s" for seconds in durations)], rows)


if __name__ == "__main__":
    logging.disable()
    with threadpool_limits(1):
        print_hmmlearn_comparison()
        print_cost_by_duration()
    miss_count = subprocess.check_output([sys.executable, "-c", COUNT_CACHE_MISSES], text=True)
    print(f"\nFunctions that a new process had to compile: {miss_count.strip()}")
