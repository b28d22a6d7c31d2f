import numpy as np
import pytest
from diarization.stub_models import ToneEmbedder, ToneSegmenter, split_blocks, synthesize_tones

from talkprint.diarization.boundaries import refine_boundaries
from talkprint.diarization.turns import LabeledSpan, build_turns, locate_boundaries
from talkprint.features.speakers import spool as spool_module
from talkprint.features.speakers.embedding import AudioAnalyzer
from talkprint.features.speakers.segmentation import SpeechSegment
from talkprint.features.speakers.selection import SpeakerConfig
from talkprint.features.speakers.spool import AudioSpool
from talkprint.inference.xvector import XVectorEmbedder
from talkprint.media import SAMPLE_RATE, Sound
from talkprint.models.projections import l2_normalize
from talkprint.models.speaker_clustering import SegmentStatistics


def compute_segments(samples, block_seconds=5):
    models = SpeakerConfig().select_models(ToneSegmenter(), ToneEmbedder())
    with AudioSpool() as spool:
        analyzer = AudioAnalyzer(models, spool)
        for block in split_blocks(samples, block_seconds):
            analyzer.add(block)
        return analyzer.finish().segments, models


def test_segments_end_at_changes_pauses_and_overlap():
    segments, _ = compute_segments(
        synthesize_tones([(1, 4, 0), (4, 8, 1), (7, 9, 2), (11, 13, 2)], 14)
    )
    changes = [segment.start for segment in segments[1:] if segment.change_probability > 0.9]
    (overlap,) = [segment for segment in segments if segment.is_overlap]
    assert changes == pytest.approx([4], abs=0.1)
    assert (overlap.start, overlap.end) == pytest.approx((7, 8), abs=0.05)
    assert sum(segment.duration for segment in segments) == pytest.approx(10, abs=0.1)
    assert max(segment.duration for segment in segments) < 1.22


def test_streaming_equals_offline_and_embeds_speech_once():
    samples = synthesize_tones([(start, start + 4, start % 3) for start in range(0, 150, 5)], 149)
    segments, models = compute_segments(samples, block_seconds=0.7)
    assert segments == compute_segments(samples, block_seconds=200)[0]
    assert segments[-1].end == pytest.approx(149, abs=0.05)
    assert models.segmenter.window_count == 29
    assert models.embedder.sample_count < 1.2 * 120 * SAMPLE_RATE


@pytest.mark.parametrize("duration", [0.001, 0.03, 0.5, 10, 10.02])
def test_audio_of_any_length_is_covered(duration):
    segments, _ = compute_segments(synthesize_tones([(0, duration, 0)], duration))
    assert sum(segment.duration for segment in segments) == pytest.approx(duration, abs=0.06)


@pytest.mark.parametrize("max_memory_bytes", [10, 1 << 20])
def test_spool_pads_late_audio_and_clips_ranges(monkeypatch, max_memory_bytes):
    monkeypatch.setattr(spool_module, "MAX_MEMORY_BYTES", max_memory_bytes)
    with AudioSpool() as spool:
        spool.append(Sound(1, np.ones(SAMPLE_RATE, np.float32)))
        spool.read_samples(0, 0.5)
        spool.append(Sound(2, np.full(SAMPLE_RATE, 2, np.float32)))
        assert np.array_equal(spool.read_samples(-1, 9), np.repeat([0, 1, 2], SAMPLE_RATE))


def test_undetected_change_moves_to_its_mixing_proportion():
    segments = [SpeechSegment(index, index + 1, change_probability=0) for index in range(41)]
    first_order = np.array([[1, 0]] * 20 + [[0.7, 0.3]] + [[0, 1]] * 20)
    statistics = SegmentStatistics(first_order, np.ones(41), np.ones(41), np.zeros(41))
    times = locate_boundaries(segments, statistics, (np.arange(41) > 20).astype(int))
    assert times[20, 1] == times[21, 0] == pytest.approx(20.7, abs=0.02)


def test_turns_share_short_pauses_and_absorb_own_overlap():
    times = np.array([[0, 1], [1.4, 2], [2.5, 3], [5, 6]])
    turns = build_turns(times, np.array([0, 0, 1, 1]), [LabeledSpan(1.5, 2.25, 1)], 0.8)
    assert turns == [(0, 2.25, 0), (1.5, 3, 1), (5, 6, 1)]


def test_xvector_ignores_gain_and_accepts_silence():
    embedder, samples = XVectorEmbedder(), np.random.default_rng(0).standard_normal(SAMPLE_RATE)
    quiet, loud = (l2_normalize(embedder.embed_audio(gain * samples)) for gain in (1e-3, 0.3))
    assert quiet @ loud == pytest.approx(1, abs=1e-4)
    assert np.isfinite(embedder.embed_audio(np.zeros(10))).all()


@pytest.mark.parametrize("change", [5.4, 6.5])
def test_cepstra_locate_a_change_inside_a_segment(change):
    noise = 0.1 * np.random.default_rng(0).standard_normal(12 * SAMPLE_RATE + 1)
    samples = np.where(
        np.arange(12 * SAMPLE_RATE) < change * SAMPLE_RATE, noise[1:], noise[1:] + noise[:-1]
    )
    times = np.arange(12.0)[:, None] + [0, 1]
    with AudioSpool() as spool:
        spool.append(Sound(0, samples))
        refined = refine_boundaries(times, np.arange(12) // 6, spool)
    assert refined[5, 1] == refined[6, 0] == pytest.approx(change, abs=0.05)
