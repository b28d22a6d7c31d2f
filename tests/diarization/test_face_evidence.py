"""Clustering and attribution with given voice embeddings and given synchrony scores."""

import numpy as np
import pytest

from talkprint.diarization import DiarizationConfig
from talkprint.diarization.analysis import assign_speakers
from talkprint.diarization.faces import BIN_SECONDS, Face
from talkprint.features.speakers.embedding import EmbeddedSegments
from talkprint.features.speakers.segmentation import SpeechSegment
from talkprint.features.speakers.spool import AudioSpool
from talkprint.features.streams import Stream
from talkprint.features.synchrony import OFFSETS_MS
from talkprint.models.projections import l2_normalize

SPEAKING, LISTENING, STILL = 3.0, -1.0, -6.0  # LLR per second


def create_face(index, rates, embedding_index=None):
    """`rates` has one LLR per second, and NaN while the face is off screen."""
    rates = np.repeat(rates, round(1 / BIN_SECONDS))
    times = (np.arange(len(rates)) + 0.5) * BIN_SECONDS
    values = np.zeros((len(rates), len(OFFSETS_MS) + 2))
    values[:, :-2], values[:, -1] = LISTENING * BIN_SECONDS, BIN_SECONDS
    values[:, 5] = rates * BIN_SECONDS  # one audio offset
    values[rates == STILL, :-2] = STILL * BIN_SECONDS
    boxes, is_visible = np.tile([100 * index, 0, 50, 50], (len(times), 1)), ~np.isnan(rates)
    return Face(
        np.eye(9)[index if embedding_index is None else embedding_index],
        boxes=[Stream(times, boxes)[is_visible]],
        scores=[Stream(times, values)[is_visible]],
    )


def diarize_seconds(voices, faces, shared=0.0, signal=1.0):
    """Return the label and the face index at each second. `shared` is the voices' cosine."""
    rng, config = np.random.default_rng(0), DiarizationConfig()
    speakers = np.sqrt(1 - shared) * np.eye(192)[voices] + np.sqrt(shared) * np.eye(192)[-1]
    embeddings = signal * speakers + l2_normalize(rng.standard_normal(speakers.shape))
    segments = [SpeechSegment(i, i + 1, change_probability=0) for i in range(len(voices))]
    embedded, models = EmbeddedSegments(segments, list(embeddings)), config.audio.select_models()
    with AudioSpool() as spool:
        turns = assign_speakers(embedded, faces, spool, "clip", models, config).diarization.turns
    turns = [next(t for t in turns if t.start <= i + 0.5 <= t.end) for i in range(len(voices))]
    labels = [int(turn.speaker.removeprefix("speaker_")) - 1 for turn in turns]
    return labels, [turn.face and turn.face[0] // 100 for turn in turns]


@pytest.mark.parametrize("listener_rate", [LISTENING, STILL])
def test_faces_split_similar_voices(listener_rate):
    voices = np.arange(40) // 5 % 2
    faces = [create_face(i, np.where(voices == i, SPEAKING, listener_rate)) for i in range(2)]
    assert set(diarize_seconds(voices, [], shared=0.8)[0]) == {0}
    assert diarize_seconds(voices, faces, shared=0.8) == (list(voices), list(voices))


def test_face_merges_one_person_in_two_acoustic_conditions():
    voices = np.arange(30) // 15
    assert diarize_seconds(voices, [], shared=0.4)[0] == list(voices)
    assert diarize_seconds(voices, [create_face(0, [SPEAKING] * 30)], shared=0.4)[0] == [0] * 30


def test_face_settles_short_turns_in_noise():
    voices = np.array(([0] * 5 + [1] + [0] * 3 + [1] * 5 + [0] + [1] * 3) * 2)
    faces = [create_face(i, np.where(voices == i, SPEAKING, np.nan)) for i in range(2)]
    assert diarize_seconds(voices, [], signal=0.3)[0] != list(voices)
    assert diarize_seconds(voices, faces, signal=0.3)[0] == list(voices)


@pytest.mark.parametrize("listener_rate", [LISTENING, STILL])
def test_listener_in_cutaway_is_not_the_speaker(listener_rate):
    voices = np.arange(30) // 5 % 2
    rates = np.where(voices == 0, SPEAKING, np.nan)
    rates[15:20] = listener_rate
    expected_faces = [0 if voice == 0 else None for voice in voices]
    assert diarize_seconds(voices, [create_face(0, rates)]) == (list(voices), expected_faces)


@pytest.mark.parametrize("signal", [1.0, 0.6])
def test_face_under_voice_over_belongs_to_nobody(signal):
    faces = [
        create_face(0, [LISTENING] * 15 + [np.nan] * 15),
        create_face(1, [np.nan] * 15 + [0] * 15),
    ]
    assert diarize_seconds([0] * 30, faces, signal=signal) == ([0] * 30, [None] * 30)
