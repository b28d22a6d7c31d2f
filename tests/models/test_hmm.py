import itertools
from dataclasses import replace

import numpy as np
import pytest
from hmmlearn.hmm import GMMHMM
from scipy.special import logsumexp

from talkprint.models import graphs
from talkprint.models.acoustic_model import (
    MAX_SENTENCE_WORDS,
    AcousticModel,
    FeatureSequence,
    HmmConfig,
    train_acoustic_model,
)
from talkprint.models.gmm import DiagonalGmm
from talkprint.models.graphs import Topology
from talkprint.models.hmm import Hmm, Utterance
from talkprint.models.training import create_flat_start, run_e_step, run_m_step

HMM, MULTI_STREAM, AVCM = Topology((3,)), Topology((2,), 2), Topology((3, 2), 2)


def create_random_hmm(rng, topology, word_count=2, component_count=2, dimension=2, mean_std=1):
    def create_gmm(states):
        shape = states, component_count, dimension
        weights = rng.dirichlet(np.ones(component_count), states)
        return DiagonalGmm(weights, rng.normal(0, mean_std, shape), rng.uniform(0.5, 2, shape))

    emissions = [
        create_gmm(1 + word_count * topology.count_states(r)) for r in range(topology.streams)
    ]
    advance = rng.uniform(0.2, 0.8, (1 + word_count, *topology.nodes.shape))
    return Hmm(
        topology, tuple(emissions), advance, (0.7, 0.3) if topology == MULTI_STREAM else (1, 1)
    )


def enumerate_paths(model, words, steps):
    """Return the states and log probability of every path, directly from the definition."""
    shape, last = model.topology.shape, tuple(n - 1 for n in model.topology.shape)
    tokens = [0, *itertools.chain.from_iterable((word, 0) for word in words)]

    def enter_token(token):
        return token, last if tokens[token] == 0 else (0,) * len(shape)

    def iterate_successors(token, node):
        probabilities = model.advance_probabilities[
            tokens[token], np.ravel_multi_index(node, shape)
        ]
        if node == last:
            yield (token, node), 1 - probabilities[0]
            following = [token + 1] if tokens[token] == 0 else [token + 1, token + 2]
            for other in following:
                yield (
                    (enter_token(other) if other < len(tokens) else None),
                    probabilities[0] / len(following),
                )
            return
        choices = [
            [(i, 1)] if i == n else [(i, 1 - c), (i + 1, c)]
            for i, n, c in zip(node, last, probabilities, strict=True)
        ]
        for choice in itertools.product(*choices):
            yield (token, tuple(i for i, _ in choice)), np.prod([c for _, c in choice])

    def get_states(token, node):
        axes = [model.topology.get_axis(r) for r in range(model.topology.streams)]
        return [tokens[token] and 1 + (tokens[token] - 1) * shape[a] + node[a] for a in axes]

    paths = [([enter_token(0)], 0.5), ([enter_token(1)], 0.5)]
    for _ in range(steps):
        paths = [
            ([*p, n], c * step) for p, c in paths if p[-1] for n, step in iterate_successors(*p[-1])
        ]
    return [(np.array([get_states(*n) for n in p[:-1]]), np.log(c)) for p, c in paths if not p[-1]]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("topology", [HMM, MULTI_STREAM, AVCM])
def test_likelihoods_and_paths_equal_enumeration(topology, seed):
    rng, steps = np.random.default_rng(seed), 8
    model, words = create_random_hmm(rng, topology), tuple(rng.integers(1, 3, 2).tolist())
    frame_indices = np.column_stack([np.arange(steps), np.arange(steps) // 3])[
        :, : topology.streams
    ]
    frames = [rng.normal(size=(column.max() + 1, 2)) for column in frame_indices.T]
    densities = [
        m.compute_log_density(f)[r]
        for m, f, r in zip(model.emissions, frames, frame_indices.T, strict=True)
    ]
    paths, scores = zip(*enumerate_paths(model, words, steps), strict=True)
    paths, scores = np.array(paths), np.array(scores)
    for r, density in enumerate(densities):
        scores += model.exponents[r] * density[np.arange(steps), paths[..., r]].sum(axis=1)

    utterance = Utterance.from_frames(
        graphs.build_sentence_graph(topology, words), frames, frame_indices
    )
    path, step_scores = model.decode(utterance)
    assert step_scores.sum() == pytest.approx(scores.max(), abs=1e-3)
    assert utterance.graph.states[path[:, 0]].tolist() == paths[scores.argmax()].tolist()
    alignment = model.align(utterance)
    assert alignment.log_likelihood == pytest.approx(logsumexp(scores), abs=1e-4)
    silence_posteriors = np.exp(scores - logsumexp(scores)) @ (paths[..., 0] == 0)
    assert alignment.posteriors[:, utterance.graph.word_positions < 0].sum(axis=1) == pytest.approx(
        silence_posteriors, abs=1e-4
    )


def test_loop_graph_matches_hmmlearn():
    rng = np.random.default_rng(0)
    model, frames = create_random_hmm(rng, HMM, word_count=3), rng.normal(size=(60, 2))
    graph = graphs.build_loop_graph(HMM, (1, 2, 3))
    reference, emissions = (
        GMMHMM(len(graph.states), 2),
        model.emissions[0].select_states(graph.states[:, 0]),
    )
    reference.startprob_, reference.transmat_ = (
        np.exp(graph.initial_weights),
        np.zeros((len(graph.states),) * 2),
    )
    np.add.at(
        reference.transmat_,
        (graph.arc_sources, graph.arc_targets),
        np.exp(graph.compute_weights(model.log_transitions)[2]),
    )
    reference.weights_, reference.means_, reference.covars_ = (
        emissions.weights,
        emissions.means,
        emissions.variances,
    )
    utterance = Utterance.from_frames(graph, [frames])
    path, step_scores = model.decode(utterance)
    score, expected = reference.decode(frames)
    assert (step_scores.sum(), path[:, 0].tolist()) == (
        pytest.approx(score, abs=1e-3),
        expected.tolist(),
    )
    assert model.align(utterance).log_likelihood == pytest.approx(reference.score(frames), abs=1e-3)
    assert model.align(utterance).posteriors == pytest.approx(
        reference.predict_proba(frames), abs=1e-4
    )


def test_batched_decoding_matches_single_speaker_decoding():
    rng = np.random.default_rng(1)
    model = create_random_hmm(rng, AVCM)
    utterance = Utterance.from_frames(
        graphs.build_sentence_graph(AVCM, (2, 1, 2)), rng.normal(size=(2, 30, 2))
    )
    means = [m.means + rng.normal(size=(11, *m.means.shape)) for m in model.emissions]
    paths, step_scores = model.decode(utterance, means)
    for p in range(11):
        emissions = tuple(
            replace(m, means=speaker_means[p])
            for m, speaker_means in zip(model.emissions, means, strict=True)
        )
        path, expected_scores = replace(model, emissions=emissions).decode(utterance)
        assert (paths[:, [p]] == path).all()
        assert step_scores[:, [p]] == pytest.approx(expected_scores, abs=1e-3)


def sample_utterance(model, words, rng):
    graph = graphs.build_sentence_graph(model.topology, words)
    initial, final, weights = map(np.exp, graph.compute_weights(model.log_transitions))
    nodes = [rng.choice(len(graph.states), p=initial)]
    while nodes[-1] >= 0:
        arcs = graph.arc_sources == nodes[-1]
        nodes.append(
            rng.choice([*graph.arc_targets[arcs], -1], p=[*weights[arcs], final[nodes[-1]]])
        )
    states = graph.states[nodes[:-1]].T
    pairs = zip(model.emissions, states, strict=True)
    return Utterance.from_frames(
        graph, [rng.normal(m.means[s, 0], m.variances[s, 0] ** 0.5) for m, s in pairs]
    )


def run_em(model, utterances, iterations):
    log_likelihoods = []
    for _ in range(iterations):
        statistics = run_e_step(model, utterances)
        log_likelihoods.append(statistics.log_likelihood)
        model = run_m_step(model, statistics, [np.full(2, 0.01)] * model.topology.streams)
    return model, log_likelihoods


@pytest.mark.parametrize("topology", [HMM, MULTI_STREAM, AVCM, replace(AVCM, coupled=False)])
def test_em_increases_likelihood_monotonically(topology):
    rng = np.random.default_rng(2)
    true_model = create_random_hmm(rng, topology, component_count=1, mean_std=3)
    utterances = [sample_utterance(true_model, (1, 2), rng) for _ in range(20)]
    start = create_random_hmm(rng, topology)
    log_likelihoods = run_em(
        replace(start, advance_probabilities=np.full_like(start.advance_probabilities, 0.3)),
        utterances,
        12,
    )[1]
    assert np.diff(log_likelihoods).min() > -1e-2
    assert log_likelihoods[-1] > log_likelihoods[0] + 100


def test_training_recovers_coupled_transitions():
    rng, topology = np.random.default_rng(3), Topology((3, 3), 2)
    true_model = create_random_hmm(rng, topology, word_count=1, component_count=1, mean_std=6)
    audio, video = topology.nodes.T  # the lagging stream is more likely to advance
    true_model.advance_probabilities[1] = np.where(
        np.column_stack([audio < video, video < audio]), 0.7, 0.15
    )
    training, held_out = (
        [sample_utterance(true_model, (1,), rng) for _ in range(n)] for n in (400, 100)
    )
    start = replace(
        true_model, advance_probabilities=np.full_like(true_model.advance_probabilities, 0.3)
    )
    coupled = run_em(start, training, 5)[0]
    uncoupled = run_em(replace(start, topology=replace(topology, coupled=False)), training, 5)[0]
    is_frequent = topology.can_advance & (abs(audio - video) < 2)[:, None]
    assert coupled.advance_probabilities[1][is_frequent] == pytest.approx(
        true_model.advance_probabilities[1][is_frequent], abs=0.08
    )
    assert (
        run_e_step(coupled, held_out).log_likelihood
        > run_e_step(uncoupled, held_out).log_likelihood + 50
    )


def simulate_sequence(words, rng, constant_video=False):
    """Return features in which each word is a distinct ramp, with silence at both ends."""
    ramps = [np.linspace(0, 4, rng.integers(12, 25))[:, None] + 10 * (ord(w) - 96) for w in words]
    audio = np.concatenate([np.zeros((8, 1)), *ramps, np.zeros((8, 1))])
    audio += rng.normal(0, 0.2, audio.shape)
    steps = np.arange(len(audio))
    video = audio[::3] * (not constant_video)
    return FeatureSequence(
        (audio, video), np.column_stack([steps, steps // 3]), steps / 100, tuple(words)
    )


@pytest.mark.parametrize("constant_video", [False, True])
def test_flat_start_training_learns_word_boundaries(constant_video):
    rng, config = (
        np.random.default_rng(4),
        HmmConfig(Topology((5, 3), 2), 3, unit_count=2, variance_floor=0.15),
    )
    clips = [simulate_sequence(words, rng, constant_video) for words in ("abc", "cab", "bca")]
    acoustic_model = train_acoustic_model(config, clips, clips)
    acoustic_model = acoustic_model.add_words(
        [simulate_sequence(words, rng, constant_video) for words in ("da", "bd", "d")]
    )
    probe = simulate_sequence("cdba", rng, constant_video)
    (utterance,) = acoustic_model.build_utterances(probe)
    positions = utterance.graph.word_positions[acoustic_model.hmm.decode(utterance)[0][:, 0]]
    decoded_words = np.array([3, 4, 2, 1, 0])[positions]
    assert np.mean(decoded_words == (probe.frames[0][:, 0] + 3) // 10) > 0.9


def test_fewer_frames_than_states_give_finite_scores():
    utterance = Utterance.from_frames(
        graphs.build_sentence_graph(AVCM, (1, 2, 1)), np.zeros((2, 2, 2))
    )
    model = create_flat_start(AVCM, 2, [utterance])
    assert -1e3 < model.decode(utterance)[1].sum() < model.align(utterance).log_likelihood < 1e3


def test_mismatched_transcript_aligns_without_underflow():
    rng = np.random.default_rng(5)
    model, graph = (
        create_random_hmm(rng, AVCM, mean_std=100),
        graphs.build_sentence_graph(AVCM, (1, 2) * 5),
    )
    alignment = model.align(Utterance.from_frames(graph, rng.normal(0, 100, (2, 40, 2))))
    assert np.isfinite(alignment.log_likelihood)
    assert alignment.posteriors.sum(axis=1) == pytest.approx(1)


def test_scores_ignore_overlong_transcript_and_batch_boundaries():
    rng = np.random.default_rng(6)
    acoustic_model = AcousticModel(
        HmmConfig(HMM, 2, unit_count=1), create_random_hmm(rng, HMM), ("a",)
    )
    steps, means = np.arange(1100), rng.normal(size=(70, 7, 2, 2))
    untranscribed = FeatureSequence((rng.normal(size=(1100, 2)),), steps[:, None], steps / 100)
    step_scores = acoustic_model.score_frames(
        replace(untranscribed, words=("a",) * (MAX_SENTENCE_WORDS + 1)), [means]
    )
    assert step_scores[:, -2:] == pytest.approx(
        acoustic_model.score_frames(untranscribed, [means[-2:]]), abs=1e-5
    )
