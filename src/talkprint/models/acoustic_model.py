"""Whole-word HMMs trained from transcripts, and subword units trained without labels."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from talkprint.models import graphs
from talkprint.models.graphs import Topology
from talkprint.models.hmm import Hmm, Utterance
from talkprint.models.training import adapt_hmm_means, create_flat_start, train_gmm, train_hmm

UNIT_SECONDS = 0.2
DECODING_CHUNK_STEPS = 1000  # bounds the memory used to decode untranscribed speech
SPEAKER_BATCH_SIZE = 64
MAX_SENTENCE_WORDS = 30
"""Decoding costs O(words x frames), so a longer transcript is ignored."""


@dataclass(frozen=True, eq=False)
class FeatureSequence:
    """The synchronized feature streams of one clip, over T time steps.

    Attributes:
        frames: Each stream's (frames, D), at its own frame rate.
        frame_indices: (T, streams): the index of each stream's frame at each step.
        times: (T,) seconds.
        words: The transcript, or empty if it is unknown.
    """

    frames: tuple[np.ndarray, ...]
    frame_indices: np.ndarray
    times: np.ndarray
    words: tuple[str, ...] = ()

    def slice_steps(self, start: int, end: int) -> FeatureSequence:
        """Return the steps from `start` to `end` (exclusive), without a transcript."""
        indices = self.frame_indices[start:end]
        ranges = zip(self.frames, indices[0], indices[-1] + 1, strict=True)
        frames = tuple(stream[first:stop] for stream, first, stop in ranges)
        return FeatureSequence(frames, indices - indices[0], self.times[start:end])


@dataclass(frozen=True)
class HmmConfig:
    """The structure of an acoustic model.

    Attributes:
        topology: The topology of each word and each unit.
        component_count: Gaussians per state.
        unit_count: Subword units, which model untranscribed speech.
        exponents: The weight of each stream's log density.
        variance_floor: As a fraction of the global variance. A high floor is robust to noise.
    """

    topology: Topology
    component_count: int
    unit_count: int
    exponents: tuple[float, ...] = (1.0, 1.0)
    variance_floor: float = 0.6

    @property
    def is_static(self) -> bool:
        """Whether the model is a GMM, which has no units and ignores frame order."""
        return not self.unit_count

    @property
    def unit_indices(self) -> tuple[int, ...]:
        return tuple(range(1, 1 + self.unit_count))


@dataclass(frozen=True, eq=False)
class AcousticModel:
    """An HMM whose word indices are silence (0), then the units, then `words`."""

    config: HmmConfig
    hmm: Hmm
    words: tuple[str, ...]

    def covers_words(self, words: Sequence[str]) -> bool:
        """Return whether `words` are 1 to `MAX_SENTENCE_WORDS` in-vocabulary words."""
        return 0 < len(words) <= MAX_SENTENCE_WORDS and set(words) <= set(self.words)

    def build_utterances(self, sequence: FeatureSequence) -> list[Utterance]:
        """Pair `sequence` with its transcript's graph if covered, else chunks with a unit loop."""
        topology = self.config.topology
        if self.covers_words(sequence.words):
            graph = graphs.build_sentence_graph(topology, self.get_word_indices(sequence.words))
            return [Utterance.from_frames(graph, sequence.frames, sequence.frame_indices)]
        graph = graphs.build_loop_graph(topology, self.config.unit_indices)
        starts = range(0, len(sequence.times), DECODING_CHUNK_STEPS)
        chunks = (sequence.slice_steps(start, start + DECODING_CHUNK_STEPS) for start in starts)
        return [Utterance.from_frames(graph, chunk.frames, chunk.frame_indices) for chunk in chunks]

    def score_frames(self, sequence: FeatureSequence, means: Sequence[np.ndarray]) -> np.ndarray:
        """Return (T, P) step scores, which sum to each speaker's mean Viterbi log-likelihood.

        Args:
            means: Each stream's (P, S, K, D), for P speakers.
        """
        starts = range(0, len(means[0]), SPEAKER_BATCH_SIZE)
        batches = [[stream[i : i + SPEAKER_BATCH_SIZE] for stream in means] for i in starts]
        scores = np.block(
            [
                [self.hmm.decode(utterance, batch)[1] for batch in batches]
                for utterance in self.build_utterances(sequence)
            ]
        )
        return scores.reshape(len(sequence.times), -1, scores.shape[1]).sum(axis=1) / len(scores)

    def adapt_means(self, clips: Sequence[FeatureSequence], relevance: float) -> list[np.ndarray]:
        """Return each stream's MAP-adapted means (S, K, D) for the speaker of `clips`.

        Every clip adapts the units. A clip whose transcript is covered adapts its words as well.
        """
        untranscribed = [replace(clip, words=()) for clip in clips]
        transcribed = [clip for clip in clips if self.covers_words(clip.words)]
        return adapt_hmm_means(
            self.hmm, self._collect_utterances(untranscribed + transcribed), relevance
        )

    def select_words(self, words: Iterable[str]) -> AcousticModel:
        """Return a model of silence, the units and the in-vocabulary `words`."""
        selected = tuple(word for word in words if word in self.words)
        indices = np.array(self.config.unit_indices + self.get_word_indices(selected), int)
        emissions = tuple(
            gmm.select_states(np.append(0, self.config.topology.get_word_states(indices, stream)))
            for stream, gmm in enumerate(self.hmm.emissions)
        )
        probabilities = self.hmm.advance_probabilities[np.append(0, indices)]
        hmm = replace(self.hmm, emissions=emissions, advance_probabilities=probabilities)
        return AcousticModel(self.config, hmm, selected)

    def add_words(self, clips: Sequence[FeatureSequence]) -> AcousticModel:
        """Return a model that also has the out-of-vocabulary words of `clips`, trained on them."""
        new_words = tuple(word for word in _collect_words(clips) if word not in self.words)
        if not new_words:
            return self
        training_clips = [clip for clip in clips if not set(clip.words).isdisjoint(new_words)]
        trained = train_acoustic_model(replace(self.config, unit_count=0), training_clips, [])
        new_hmm = trained.select_words(new_words).hmm
        emissions = tuple(
            gmm.append_states(new_gmm.select_states(np.arange(1, len(new_gmm.weights))))
            for gmm, new_gmm in zip(self.hmm.emissions, new_hmm.emissions, strict=True)
        )
        probabilities = np.concatenate(
            [self.hmm.advance_probabilities, new_hmm.advance_probabilities[1:]]
        )
        hmm = replace(self.hmm, emissions=emissions, advance_probabilities=probabilities)
        return AcousticModel(self.config, hmm, self.words + new_words)

    def get_word_indices(self, words: Iterable[str]) -> tuple[int, ...]:
        """Return the indices of `words` in the HMM and its graphs.

        Raises:
            ValueError: A word is out of vocabulary.
        """
        return tuple(1 + self.config.unit_count + self.words.index(word) for word in words)

    def _collect_utterances(self, clips: Iterable[FeatureSequence]) -> list[Utterance]:
        return [utterance for clip in clips for utterance in self.build_utterances(clip)]


def train_acoustic_model(
    config: HmmConfig,
    transcribed: Sequence[FeatureSequence],
    untranscribed: Iterable[FeatureSequence],
    also: Iterable[str] = (),
) -> AcousticModel:
    """Train an acoustic model from a flat start.

    Args:
        transcribed: The clips that train the words of their transcripts.
        untranscribed: The clips that train the units. Any transcript is ignored.
        also: Further words. One that no transcript has keeps the global distribution.
    """
    untranscribed = [replace(clip, words=()) for clip in untranscribed]
    clips = [*transcribed, *untranscribed]
    words = tuple(sorted({*_collect_words(transcribed), *also}))
    silence_graph = graphs.build_loop_graph(config.topology, ())
    utterances = [
        Utterance.from_frames(silence_graph, clip.frames, clip.frame_indices) for clip in clips
    ]
    flat_hmm = create_flat_start(config.topology, config.unit_count + len(words), utterances)
    model = AcousticModel(config, replace(flat_hmm, exponents=config.exponents), words)
    if not words and config.is_static:
        gmm = train_gmm(np.concatenate([clip.frames[0] for clip in clips]), config.component_count)
        return replace(model, hmm=replace(flat_hmm, emissions=(gmm,)))
    _initialize_silence(model, clips)
    if untranscribed:
        _initialize_units(model, untranscribed)
    hmm = train_hmm(
        model.hmm,
        model._collect_utterances(clips),
        config.component_count,
        iterations=2,
        variance_floor=config.variance_floor,
    )
    return replace(model, hmm=hmm)


def _collect_words(clips: Iterable[FeatureSequence]) -> list[str]:
    return sorted({word for clip in clips for word in clip.words})


def _initialize_silence(model: AcousticModel, clips: Sequence[FeatureSequence]) -> None:
    """Set the silence means, in place, to the mean of frames at the clips' boundaries."""
    for stream, gmm in enumerate(model.hmm.emissions):
        boundaries = [
            clip.frames[stream][[0, len(clip.frames[stream]) // 20, -1]] for clip in clips
        ]
        gmm.means[0] = np.concatenate(boundaries).mean(axis=0)


def _initialize_units(model: AcousticModel, clips: Sequence[FeatureSequence]) -> None:
    """Set the unit means, in place, to the centroids of segments of `UNIT_SECONDS`."""
    topology, unit_count = model.config.topology, model.config.unit_count
    segments = []
    for clip in clips:
        start_times = np.arange(clip.times[0], clip.times[-1] + 1e-6, UNIT_SECONDS / 2)[:, None]
        stacked_frames = []
        for stream, frames in enumerate(clip.frames):
            state_count = topology.count_states(stream)
            times = start_times + UNIT_SECONDS * np.arange(state_count) / state_count
            steps = np.searchsorted(clip.times, times).clip(max=len(clip.times) - 1)
            stacked_frames.append(
                frames[clip.frame_indices[steps, stream]].reshape(len(start_times), -1)
            )
        segments.append(np.hstack(stacked_frames))
    centroids = train_gmm(np.concatenate(segments), unit_count).means[0]
    for stream, gmm in enumerate(model.hmm.emissions):
        states = topology.get_word_states(1 + np.arange(unit_count), stream)
        width = topology.count_states(stream) * gmm.means.shape[2]
        gmm.means[states, 0] = centroids[:, :width].reshape(*states.shape, -1)
        centroids = centroids[:, width:]
