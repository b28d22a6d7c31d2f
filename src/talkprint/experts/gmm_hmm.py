"""Experts that adapt a GMM, word HMMs or a coupled HMM to each person by MAP."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from talkprint.core.results import WordSpan
from talkprint.core.templates import ExpertFeatures
from talkprint.core.tensors import (
    Tensors,
    add_prefix,
    decode_json,
    encode_json,
    flatten_tensors,
    select_prefix,
    subsample_uniformly,
    unflatten_tensors,
)
from talkprint.core.text import DIGITS
from talkprint.core.types import Modality
from talkprint.experts import hmm_inputs
from talkprint.experts.base import BackgroundSpeaker, Expert
from talkprint.features import STREAM_MODALITIES, ClipFeatures
from talkprint.features.streams import get_window_indices
from talkprint.models.acoustic_model import (
    AcousticModel,
    FeatureSequence,
    HmmConfig,
    train_acoustic_model,
)
from talkprint.models.gmm import DiagonalGmm
from talkprint.models.graphs import SILENCE, Topology
from talkprint.models.hmm import Hmm

UNIT_COUNT = 24  # of the unsupervised units that model free speech
AUDIO_HMM = HmmConfig(Topology((5,)), 3, UNIT_COUNT)
VIDEO_HMM = HmmConfig(Topology((3,)), 3, UNIT_COUNT // 3)
MIN_RETRAINING_PEOPLE = 11  # each then has ten others for a cohort, and LDA ten dimensions
MAX_BACKGROUND_UNIT_CLIPS, MAX_GALLERY_UNIT_CLIPS = 400, 66  # the units cost the most to train

# Stored keys. A reference holds each stream's means under the stream's index.
_EMISSIONS, _ADVANCE_PROBABILITIES, _VOCABULARY = "world", "advance", "words"


@dataclass(frozen=True)
class GmmHmmExpert(Expert):
    """Scores the mean log-likelihood ratio per frame against the speaker-independent model."""

    model_name: str
    streams: tuple[str, ...]
    config: HmmConfig
    relevance_factor: float = 4

    @property
    def has_audio_word_models(self) -> bool:
        return not self.config.is_static and STREAM_MODALITIES[self.streams[0]] is Modality.AUDIO

    def train_background(self, speakers: Sequence[BackgroundSpeaker]) -> Tensors:
        state: Tensors = {}
        if has_profiles := hmm_inputs.PROFILE_STREAM in self.streams:
            state = hmm_inputs.fit_profile_pca([clip for s in speakers for clip in s.clips])
        people = [self._extract_tensors(state, speaker.clips) for speaker in speakers]
        if has_profiles:
            state |= hmm_inputs.fit_profile_lda(people)
        sequences = [s for clips in people for s in self._build_centered_sequences(state, clips)]
        with_digits = [s for s in sequences if not set(s.words).isdisjoint(DIGITS)]
        free_speech = subsample_uniformly(sequences, MAX_BACKGROUND_UNIT_CLIPS)
        model = train_acoustic_model(self.config, with_digits, free_speech)
        return state | _serialize_acoustic_model(model.select_words(DIGITS))

    def extract_features(
        self, state: Tensors, features: ClipFeatures, *, enrolling: bool
    ) -> ExpertFeatures:
        is_static = self.config.is_static
        return hmm_inputs.align_streams(state, features, self.streams, is_static=is_static)

    def fit_adaptation(self, state: Tensors, people: Sequence[Sequence[ExpertFeatures]]) -> Tensors:
        """Add the enrollment texts' new words. A large gallery also retrains the video models."""
        tensors = [[clip.tensors for clip in clips] for clips in people]
        model, is_large = self.get_acoustic_model(state), len(people) >= MIN_RETRAINING_PEOPLE
        lda = hmm_inputs.fit_profile_lda(tensors) if is_large and hmm_inputs.LDA in state else {}
        sequences = [s for c in tensors for s in self._build_centered_sequences(state | lda, c)]
        if is_large and Modality.VIDEO in self.modalities:
            transcribed = [sequence for sequence in sequences if sequence.words]
            free_speech = subsample_uniformly(sequences, MAX_GALLERY_UNIT_CLIPS)
            model = train_acoustic_model(self.config, transcribed, free_speech, model.words)
        return lda | _serialize_acoustic_model(model.add_words(sequences))

    def create_reference(self, state: Tensors, clips: Sequence[ExpertFeatures]) -> Tensors:
        return self._adapt_means(state, [clip.tensors for clip in clips])

    def score_probe(self, state: Tensors, references: Tensors, probe: ExpertFeatures) -> np.ndarray:
        offsets = self._compute_video_means([self._build_sequence(state, probe.tensors)])
        emissions = self.get_acoustic_model(state).hmm.emissions
        background = {str(i): gmm.means[None] + offsets[i] for i, gmm in enumerate(emissions)}
        scores = self._score_windows(state, [references, background], probe.tensors)
        return scores[:, :-1] - scores[:, -1:]

    def find_unknown_words(self, state: Tensors, words: Sequence[str]) -> list[str]:
        vocabulary = decode_json(state[_VOCABULARY])
        return [] if self.config.is_static else [word for word in words if word not in vocabulary]

    def get_acoustic_model(self, state: Tensors) -> AcousticModel:
        """Return the speaker-independent model."""
        gmms = map(DiagonalGmm.from_tensors, unflatten_tensors(select_prefix(_EMISSIONS, state)))
        topology, exponents = self.config.topology, self.config.exponents
        hmm = Hmm(topology, tuple(gmms), state[_ADVANCE_PROBABILITIES], exponents)
        return AcousticModel(self.config, hmm, tuple(decode_json(state[_VOCABULARY])))

    def build_model_input(self, state: Tensors, clip: ExpertFeatures) -> FeatureSequence:
        """Return a clip's frames as the speaker-independent model expects them."""
        return self._build_centered_sequences(state, [clip.tensors])[0]

    def align_words(self, state: Tensors, features: ClipFeatures) -> list[WordSpan]:
        """Return the forced alignment of `features.words`, or nothing if a word has no model."""
        model = self.get_acoustic_model(state)
        if not (self.accepts_features(features) and model.covers_words(features.words)):
            return []
        clip = self.extract_features(state, features, enrolling=False)
        sequence = self.build_model_input(state, clip)
        (utterance,) = model.build_utterances(sequence)
        positions = utterance.graph.word_positions[model.hmm.decode(utterance)[0][:, 0]]
        times = np.repeat(sequence.times, len(positions) // len(sequence.times)).astype(float)
        return [
            WordSpan(word, *times[positions == index][[0, -1]].round(2).tolist())
            for index, word in enumerate(features.words)
        ]

    def _extract_tensors(self, state: Tensors, clips: Sequence[ClipFeatures]) -> list[Tensors]:
        return [self.extract_features(state, clip, enrolling=False).tensors for clip in clips]

    def _build_sequence(self, state: Tensors, clip: Tensors) -> FeatureSequence:
        return hmm_inputs.build_sequence(state, clip, self.streams, is_static=self.config.is_static)

    def _build_centered_sequences(
        self, state: Tensors, clips: Sequence[Tensors]
    ) -> list[FeatureSequence]:
        """Subtract one person's mean video frame, or states would model people and not poses."""
        sequences = [self._build_sequence(state, clip) for clip in clips]
        means = self._compute_video_means(sequences)
        return [
            replace(sequence, frames=tuple(map(np.subtract, sequence.frames, means, strict=True)))
            for sequence in sequences
        ]

    def _compute_video_means(self, sequences: Sequence[FeatureSequence]) -> list[np.ndarray]:
        """Return each stream's mean frame (D,) if it is video, and zeros if it is audio."""
        return [
            np.concatenate([sequence.frames[index] for sequence in sequences]).mean(axis=0)
            * (STREAM_MODALITIES[name] is Modality.VIDEO)
            for index, name in enumerate(self.streams)
        ]

    def _adapt_means(self, state: Tensors, clips: Sequence[Tensors]) -> Tensors:
        model = self.get_acoustic_model(state)
        sequences = self._build_centered_sequences(state, clips)
        means = model.adapt_means(sequences, self.relevance_factor)
        if self.has_audio_word_models:  # silence depends on the room, not on the speaker
            means[0][SILENCE] = model.hmm.emissions[0].means[SILENCE]
        offsets = self._compute_video_means([self._build_sequence(state, clip) for clip in clips])
        return {str(i): (values + offsets[i]).astype(np.float16) for i, values in enumerate(means)}

    def _score_windows(
        self, state: Tensors, stacks: Sequence[Tensors], clip: Tensors
    ) -> np.ndarray:
        """Return (W, P): each window's share of the mean log-likelihood under all P references."""
        keys = map(str, range(len(self.streams)))
        means = [np.concatenate([stack[key] for stack in stacks], dtype=np.float32) for key in keys]
        sequence = self._build_sequence(state, clip)
        frame_scores = self.get_acoustic_model(state).score_frames(sequence, means)
        is_scored, windows = clip[hmm_inputs.SCORED_STEPS], get_window_indices(sequence.times)
        totals = np.zeros((windows[-1] + 1, frame_scores.shape[1]))
        np.add.at(totals, windows[is_scored], frame_scores[is_scored])
        return totals / is_scored.mean()


class TextDependentExpert(GmmHmmExpert):
    """Compares how particular words are spoken. It abstains unless the text is given."""

    is_text_dependent = True

    def requires_adaptation(self, state: Tensors, clips: Sequence[ExpertFeatures]) -> bool:
        """Only clips that teach new words do."""
        sequences = (self._build_sequence(state, clip.tensors) for clip in clips)
        return any(self.find_unknown_words(state, sequence.words) for sequence in sequences)

    def accepts_features(self, features: ClipFeatures) -> bool:
        has_snr = features.quality.snr_db is not None
        return bool(features.words) and has_snr and super().accepts_features(features)

    def extract_features(
        self, state: Tensors, features: ClipFeatures, *, enrolling: bool
    ) -> ExpertFeatures:
        quality = np.clip([features.quality.snr_db or 0], -15, 30).astype(np.float32)
        clip = super().extract_features(state, features, enrolling=enrolling)
        return replace(clip, quality=quality)


def _serialize_acoustic_model(model: AcousticModel) -> Tensors:
    emissions = flatten_tensors([gmm.to_tensors() for gmm in model.hmm.emissions])
    return {
        _VOCABULARY: encode_json(model.words),
        _ADVANCE_PROBABILITIES: model.hmm.advance_probabilities.astype(np.float32),
        **add_prefix(_EMISSIONS, emissions),
    }
