"""From feature streams to the frames that an HMM emits: selection, alignment, PCA and LDA."""

from collections.abc import Sequence

import numpy as np

from talkprint.core.templates import ExpertFeatures
from talkprint.core.tensors import Tensors, decode_json, encode_json, subsample_uniformly
from talkprint.core.types import Modality
from talkprint.features import STREAM_MODALITIES, ClipFeatures, Stream
from talkprint.features.streams import append_deltas
from talkprint.models.acoustic_model import MAX_SENTENCE_WORDS, FeatureSequence
from talkprint.models.projections import fit_lda, fit_pca

PROFILE_STREAM = "lip_color_profiles"  # the one stream that has too many dimensions to model as is
PCA_DIMENSION, LDA_DIMENSION = 40, 20
MAX_PCA_FRAMES_PER_CLIP = 100

# Stored keys.
STREAM_KEYS = {
    "mfcc_cmn": "wark_audio",
    "mfcc_energy": "wu_audio",
    "lip_color_profiles": "wark_video",
    "lip_geometry": "wu_video",
}
TIMES, SCORED_STEPS, WORDS, LDA = "times", "counted", "words", "lda"
_FRAME_INDICES, _PCA_MEAN, _PCA = "rows", "centre", "pca"


def fit_profile_pca(clips: Sequence[ClipFeatures]) -> Tensors:
    """Return the mean and the principal axes of the clips' lip color profiles."""
    profiles = [clip.streams[PROFILE_STREAM].values for clip in clips]
    subsets = [subsample_uniformly(values, MAX_PCA_FRAMES_PER_CLIP) for values in profiles]
    frames = np.concatenate(subsets, dtype=np.float32)
    mean = frames.mean(axis=0)
    return {_PCA_MEAN: mean, _PCA: fit_pca(frames - mean, PCA_DIMENSION)[0]}


def fit_profile_lda(people: Sequence[Sequence[Tensors]]) -> Tensors:
    """Return the LDA of the profiles after PCA, with speakers as classes."""
    key = STREAM_KEYS[PROFILE_STREAM]
    classes = [np.concatenate([clip[key] for clip in clips], dtype=float) for clips in people]
    return {LDA: fit_lda(classes, LDA_DIMENSION).astype(np.float32)}


def align_streams(
    state: Tensors, features: ClipFeatures, stream_names: Sequence[str], *, is_static: bool
) -> ExpertFeatures:
    """Match the streams' frames by time to those of the first, and mark the steps to score.

    Pauses in the audio are not scored. A static model also drops them, and the words.
    """
    streams = [features.streams[name] for name in stream_names]
    is_scored = np.ones(len(streams[0]), bool)
    if STREAM_MODALITIES[stream_names[0]] is Modality.AUDIO and features.streams.get("speech"):
        is_speech = features.streams["speech"].sample_at(streams[0].times)
        is_scored = is_speech if is_speech.sum() > 1 else is_scored
    if is_static:
        streams[0], is_scored = streams[0][is_scored], is_scored[is_scored]
    times = streams[0].times
    indices = [Stream(stream.times, np.arange(len(stream))).sample_at(times) for stream in streams]
    words = () if is_static or len(features.words) > MAX_SENTENCE_WORDS else features.words
    tensors = {
        TIMES: times.astype(np.float32),
        _FRAME_INDICES: np.column_stack(indices).astype(np.int32),
        SCORED_STEPS: is_scored,
        WORDS: encode_json(words),
    }
    for name, stream in zip(stream_names, streams, strict=True):
        frames = stream.values
        if name == PROFILE_STREAM:
            frames = (frames - state[_PCA_MEAN]) @ state[_PCA].T
        tensors[STREAM_KEYS[name]] = frames.clip(-6e4, 6e4).astype(np.float16)
    return ExpertFeatures(tensors, streams[0].seconds)


def build_sequence(
    state: Tensors, clip: Tensors, stream_names: Sequence[str], *, is_static: bool
) -> FeatureSequence:
    """Return the HMM input for the tensors that `align_streams` made."""
    frames = []
    for name in stream_names:
        values = clip[STREAM_KEYS[name]].astype(np.float32)
        if name == PROFILE_STREAM:
            values = values @ state[LDA]
            values = values if is_static else append_deltas(values)
        frames.append(values)
    words = tuple(decode_json(clip[WORDS]))
    return FeatureSequence(tuple(frames), clip[_FRAME_INDICES], clip[TIMES], words)
