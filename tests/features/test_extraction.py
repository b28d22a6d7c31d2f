"""Extraction by chunk, whole-clip extraction and active speaker selection."""

from dataclasses import replace
from itertools import count

import numpy as np
import pytest

from talkprint import Clip, read_corpus
from talkprint.core.types import Segment
from talkprint.features import (
    ExtractionConfig,
    SubsamplingPolicy,
    extract_chunks,
    extract_features,
    merge_chunks,
    select_active_speaker,
)
from talkprint.features.extraction import MAX_IMAGE_COUNTS
from talkprint.features.video.face_crops import FACE_CROP_COUNT
from talkprint.media import SAMPLE_RATE, Sound, VideoFrame, read
from talkprint.synthetic import SyntheticSpeaker

CONFIG = ExtractionConfig(streams=frozenset({"face_crops"}), chunk_seconds=1)


@pytest.fixture(scope="module")
def clip():
    return SyntheticSpeaker(1).synthesize_clip("one two three four five six", 0)


def add_listener(clip, speaker_index):
    listener = np.broadcast_to(
        SyntheticSpeaker(7).synthesize_clip("one", 0).frames[0], clip.frames.shape
    )
    tiles = [clip.frames, listener] if speaker_index == 0 else [listener, clip.frames]
    return replace(clip, frames=np.concatenate(tiles, axis=2))


def get_tile_index(features, tile_width):
    return features.streams["lip_contour"].values[..., 0].mean() // tile_width


def generate_noise(block_indices):
    samples = np.random.default_rng(0).normal(0, 0.1, 5 * SAMPLE_RATE).astype(np.float32)
    return (Sound(5.0 * index, samples) for index in block_indices)


def assert_streams_equal(actual, expected):
    np.testing.assert_allclose(actual.times, expected.times, atol=1e-9)
    np.testing.assert_allclose(actual.values, expected.values, atol=1e-3)


def test_chunked_output_equals_whole_clip_output(clip):
    clip = add_listener(clip, 1)
    expected = extract_features(clip, config=replace(CONFIG, chunk_seconds=100))
    chunks = list(extract_chunks(read(clip), CONFIG))
    assert [chunk.segment.start for chunk in chunks] == list(range(int(expected.duration) + 1))
    for chunk in chunks[:-1]:
        assert [track.track_id for track in chunk.face_tracks] == [0, 1]
        for track in chunk.face_tracks:
            assert chunk.segment.start <= track.segment.start < track.segment.end
            assert track.segment.end <= chunk.segment.end
            assert track.quality.lip_seconds == pytest.approx(1, abs=0.05)

    merged = merge_chunks(chunks)
    speaker = select_active_speaker(merged.face_tracks, merged.audio_streams)
    actual = {**merged.audio_streams, **speaker.streams}
    assert actual.keys() == expected.streams.keys()
    for name, stream in expected.streams.items():
        if name.startswith("face_"):  # the whole clip keeps the best crops
            actual[name] = actual[name][np.isin(actual[name].times, stream.times)]
        assert_streams_equal(actual[name], stream)
    assert vars(merged.quality.merge(speaker.quality)) == pytest.approx(vars(expected.quality))


def test_boxes_contain_lips(clip):
    [track] = merge_chunks(extract_chunks(read(clip, audio=False))).face_tracks
    contours = track.streams["lip_contour"]
    corners, sizes = np.split(track.boxes.sample_at(contours.times)[:, None], 2, axis=2)
    relative = (contours.values - corners) / sizes
    assert (relative > (0.2, 0.55)).all() and (relative < (0.8, 0.95)).all()


@pytest.mark.parametrize("audio", [False, True])
def test_chunks_of_one_modality(clip, audio):
    [chunk] = extract_chunks(read(clip, audio=audio, video=not audio))
    assert ("mel" in chunk.audio_streams) == (chunk.quality.snr_db is not None) == audio
    assert bool(chunk.face_tracks) == chunk.has_video == (not audio)


def test_chunks_are_yielded_after_bounded_lookahead():
    block_indices = count()
    chunks = extract_chunks(generate_noise(block_indices), ExtractionConfig(subsampling=None))
    for index in range(100):
        assert next(chunks).segment == Segment(10 * index, 10 * index + 10)
    assert 5 * next(block_indices) <= 1000 + 40


@pytest.mark.parametrize(
    ("config", "expected_starts"),
    [
        (ExtractionConfig(), [*range(0, 130, 10), 240]),
        (ExtractionConfig(subsampling=None), list(range(0, 260, 10))),
        (ExtractionConfig(subsampling=SubsamplingPolicy(20, 10)), [0, 10, *range(20, 260, 20)]),
    ],
)
def test_subsampling_policy_selects_chunks(config, expected_starts):
    chunks = extract_chunks(generate_noise(range(52)), config)
    assert [chunk.segment.start for chunk in chunks] == expected_starts


def test_uninterleaved_video_is_not_lost(clip):
    frames = list(read(clip, audio=False))
    chunk = merge_chunks(extract_chunks([*generate_noise(range(20)), *frames]))
    assert len(chunk.audio_blocks) == 20
    assert len(chunk.face_tracks[0].boxes) == len(frames)


@pytest.mark.parametrize("chunk_seconds", [0, np.inf, np.nan])
def test_config_rejects_invalid_chunk_length(chunk_seconds):
    with pytest.raises(ValueError, match="chunk_seconds"):
        ExtractionConfig(chunk_seconds=chunk_seconds)


@pytest.mark.parametrize(("period_seconds", "excerpt_seconds"), [(0, 10), (20, 0), (20, np.nan)])
def test_subsampling_policy_rejects_invalid_lengths(period_seconds, excerpt_seconds):
    with pytest.raises(ValueError, match="excerpt_seconds"):
        SubsamplingPolicy(period_seconds, excerpt_seconds)


@pytest.mark.parametrize("speaker_index", [0, 1])
def test_moving_mouth_is_selected_over_still_mouth(clip, speaker_index):
    features = extract_features(add_listener(clip, speaker_index))
    assert features.quality.face_count == 2
    assert get_tile_index(features, clip.frames.shape[2]) == speaker_index


@pytest.mark.parametrize("speaker_index", [0, 1])
def test_synchronous_mouth_is_selected_over_other_moving_mouth(data_directory, speaker_index):
    paths = [entry.clip for entry in read_corpus(data_directory / "deepfake-timit")][2:14:11]
    tiles = [np.array([frame.rgb() for frame in read(path, audio=False)]) for path in paths]
    frames = np.concatenate([tile[: min(map(len, tiles))] for tile in tiles], axis=2)
    audio = np.concatenate([block.samples for block in read(paths[speaker_index], video=False)])
    clip = Clip(frames=frames, frame_rate=25, audio=audio, sample_rate=SAMPLE_RATE)
    assert get_tile_index(extract_features(clip), tiles[0].shape[2]) == speaker_index


def test_long_clip_keeps_few_images_from_whole_duration(clip):
    def loop_frames(_):
        cycle = [*clip.frames, *clip.frames[::-1]]
        return (VideoFrame.from_array(i / 10, cycle[i % len(cycle)]) for i in range(400))

    features = extract_features(clip, loop_frames, config=CONFIG)
    times = features.streams["mouth"].times
    assert len(times) <= MAX_IMAGE_COUNTS["mouth"]
    assert np.diff([0, *times, features.duration]).max() < 1.5
    assert len(features.streams["face_crops"]) == FACE_CROP_COUNT
    assert np.ptp(features.streams["face_crops"].times) > 10
