"""HMM topologies, and the decoding graphs of sentences and word loops."""

from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

SILENCE = 0
"""The word index of silence: one node, with state 0 in every stream. Alone, it is a GMM."""


@dataclass(frozen=True)
class Topology:
    """A word is a grid of nodes, traversed from the first corner to the last without skips.

    One axis is a left-to-right HMM, or a multi-stream HMM if several streams emit from it.
    Two axes are the AVCM: node (i, j) emits from audio state i and video state j.

    Attributes:
        shape: The number of states on each axis.
        streams: The number of feature streams.
        coupled: Whether an axis's transition probability depends on the other axis's state.
    """

    shape: tuple[int, ...]
    streams: int = 1
    coupled: bool = True

    @cached_property
    def nodes(self) -> np.ndarray:
        """(nodes, axes): the coordinates of each node."""
        return np.array(list(np.ndindex(self.shape)))

    @cached_property
    def transitions(self) -> np.ndarray:
        """(transitions, axes): 1 where an axis advances. Transition 1 also exits the last node."""
        return np.array(list(np.ndindex((2,) * len(self.shape))))[:, ::-1]

    @cached_property
    def can_advance(self) -> np.ndarray:
        """(nodes, axes) bool. An axis in its final state stays there until the word exits."""
        can_advance = self.nodes < np.array(self.shape) - 1
        can_advance[-1, 0] = True
        return can_advance

    def get_axis(self, stream: int) -> int:
        """Return the axis that `stream` emits from."""
        return min(stream, len(self.shape) - 1)

    def count_states(self, stream: int) -> int:
        """Return the number of states per word in `stream`."""
        return self.shape[self.get_axis(stream)]

    def get_word_states(self, words: np.ndarray, stream: int) -> np.ndarray:
        """Return the state indices (W, states) in `stream` of the non-silence `words` (W,)."""
        state_count = self.count_states(stream)
        return 1 + (words[:, None] - 1) * state_count + np.arange(state_count)


@dataclass(frozen=True, eq=False)
class Graph:
    """A decoding graph of N nodes and A arcs, sorted by target node.

    A transition id indexes the flattened (words, nodes, transitions) table of log probabilities,
    so all occurrences of a word share their parameters. An arc adds its own grammar weight.
    """

    states: np.ndarray  # (N, streams)
    word_positions: np.ndarray  # (N,): the index in the sentence, or -1 for silence
    initial_weights: np.ndarray  # (N,) log probabilities
    arc_sources: np.ndarray  # (A,)
    arc_targets: np.ndarray  # (A,)
    arc_transition_ids: np.ndarray  # (A,)
    arc_grammar_weights: np.ndarray  # (A,) log probabilities
    final_transition_ids: np.ndarray  # (N,), -1 where ending takes no transition
    final_grammar_weights: np.ndarray  # (N,), -inf for a non-final node
    min_frames: int

    @cached_property
    def unique_states(self) -> list[np.ndarray]:
        """Each stream's distinct states, sorted."""
        return [np.unique(states) for states in self.states.T]

    @cached_property
    def local_states(self) -> np.ndarray:
        """(N, streams): `states` as indices into `unique_states`."""
        columns = map(np.searchsorted, self.unique_states, self.states.T, strict=True)
        return np.column_stack(list(columns)).astype(np.uint32)

    @cached_property
    def arc_offsets(self) -> np.ndarray:
        """(N + 1,): the index of each node's first incoming arc, as in a CSR matrix."""
        return np.searchsorted(self.arc_targets, np.arange(len(self.states) + 1)).astype(np.uint32)

    def compute_weights(self, log_transitions: np.ndarray) -> tuple[np.ndarray, ...]:
        """Return the initial (N,), final (N,) and arc (A,) log probabilities.

        Args:
            log_transitions: (words, nodes, transitions).
        """
        table = np.append(log_transitions, 0)
        return (
            self.initial_weights,
            table[self.final_transition_ids] + self.final_grammar_weights,
            table[self.arc_transition_ids] + self.arc_grammar_weights,
        )


@lru_cache(maxsize=256)
def build_sentence_graph(topology: Topology, words: tuple[int, ...]) -> Graph:
    """Return the graph of the word indices in order, with optional silence around each."""
    tokens = [SILENCE, *(token for word in words for token in (word, SILENCE))]
    return _compile_graph(
        topology,
        tokens,
        positions=[-1, *(position for i in range(len(words)) for position in (i, -1))],
        initial_tokens=[0, 1],
        successors=[[i + 1] if w == SILENCE else [i + 1, i + 2] for i, w in enumerate(tokens)],
        final_token=len(tokens),
        min_frames=len(words) * max(topology.shape),
    )


@lru_cache(maxsize=16)
def build_loop_graph(topology: Topology, words: tuple[int, ...]) -> Graph:
    """Return the graph of silence and the word indices in any order. Every node is final."""
    all_tokens = list(range(1 + len(words)))
    return _compile_graph(
        topology,
        [SILENCE, *words],
        positions=list(range(-1, len(words))),
        initial_tokens=all_tokens,
        successors=[all_tokens[1:], *[all_tokens] * len(words)],
        final_token=None,
        min_frames=1,
    )


def _compile_graph(
    topology: Topology,
    tokens: list[int],
    *,
    positions: list[int],
    initial_tokens: list[int],
    successors: list[list[int]],
    final_token: int | None,
    min_frames: int,
) -> Graph:
    """Expand a word-level graph, in which token i is an occurrence of the word `tokens[i]`.

    A token's `successors` are equally likely. `final_token` is the one that ends the utterance.
    """
    nodes, transition_count = topology.nodes, len(topology.transitions)
    last_node = len(nodes) - 1
    # Silence consists of a word's last node, which is the only one with an exit transition.
    token_nodes = [[last_node] if word == SILENCE else range(len(nodes)) for word in tokens]
    offsets = np.cumsum([0, *map(len, token_nodes)])
    initial_weights = np.full(offsets[-1], -np.inf)
    initial_weights[offsets[initial_tokens]] = -np.log(len(initial_tokens))
    final_ids = np.full(offsets[-1], -1)
    final_weights = np.full(offsets[-1], -np.inf if final_token else 0.0)
    strides = np.ravel_multi_index(topology.transitions.T, topology.shape, mode="clip")
    axes = [topology.get_axis(stream) for stream in range(topology.streams)]
    arcs, states = [], []
    for token, word in enumerate(tokens):
        for source, node in enumerate(token_nodes[token], offsets[token]):
            node_states = [1 + (word - 1) * topology.shape[a] + nodes[node, a] for a in axes]
            states.append([0] * len(axes) if word == SILENCE else node_states)
            is_allowed = (topology.transitions <= topology.can_advance[node]).all(axis=1)
            for transition in np.flatnonzero(is_allowed):
                transition_id = (word * len(nodes) + node) * transition_count + transition
                if transition == 0 or node < last_node:
                    arcs.append((source + strides[transition], source, transition_id, 0.0))
                    continue
                for successor in successors[token]:
                    weight = -np.log(len(successors[token]))
                    if successor == final_token:
                        final_ids[source], final_weights[source] = transition_id, weight
                    else:
                        arcs.append((offsets[successor], source, transition_id, weight))
    targets, sources, transition_ids, weights = map(np.array, zip(*sorted(arcs), strict=True))
    return Graph(
        states=np.array(states),
        word_positions=np.repeat(positions, np.diff(offsets)),
        initial_weights=initial_weights,
        arc_sources=sources.astype(np.uint32),  # Numba skips the wraparound check if unsigned
        arc_targets=targets,
        arc_transition_ids=transition_ids,
        arc_grammar_weights=weights,
        final_transition_ids=final_ids,
        final_grammar_weights=final_weights,
        min_frames=min_frames,
    )
