"""Selection of the audio track and the channels that hold speech."""

import numpy as np
import pytest
from media_forms import decode_clip, encode_clip
from non_speech import synthesize_music, synthesize_noise, synthesize_ring_tone

from talkprint.media import SAMPLE_RATE, Clip, Excerpt
from talkprint.synthetic import SyntheticSpeaker

INTERFERERS = [synthesize_noise, synthesize_music, synthesize_ring_tone]


def synthesize_speech(speaker):
    samples = SyntheticSpeaker(speaker).synthesize_audio("four seven one nine two six five", seed=0)
    return np.resize(0.05 * samples / samples.std(), 3 * SAMPLE_RATE)


@pytest.fixture(scope="module")
def speech():
    return synthesize_speech(0)


def downmix_channels(*channels):
    return decode_clip(Clip(audio=np.column_stack(channels), sample_rate=SAMPLE_RATE))[1]


def decode_tracks(path, tracks):
    return decode_clip(encode_clip(path, samples=tracks, audio_codec="flac", sample_rate=16_000))[1]


@pytest.mark.parametrize("synthesize", INTERFERERS)
@pytest.mark.parametrize("level", [0.02, 0.5])
def test_channel_without_speech_is_dropped(synthesize, level, speech):
    interferer = level * synthesize(3)
    np.testing.assert_allclose(downmix_channels(interferer, speech), speech, atol=1e-6)
    np.testing.assert_allclose(downmix_channels(speech, interferer), speech, atol=1e-6)


def test_noisy_copy_of_speech_is_dropped(speech):
    mono = downmix_channels(speech + 0.03 * synthesize_noise(3), speech)
    np.testing.assert_allclose(mono, speech, atol=1e-6)


def test_surround_keeps_center_channel(speech, tmp_path):
    noise = 0.05 * synthesize_noise(3)
    channels = np.column_stack([noise, noise, speech, 0 * noise, noise / 2, noise / 2])
    path = encode_clip(tmp_path / "a.mkv", samples=channels, audio_codec="flac", layout="5.1")
    assert np.corrcoef(decode_clip(path)[1], speech)[0, 1] > 0.98


def test_equally_noisy_channels_are_averaged(speech):
    left, right = (speech + 0.01 * synthesize_noise(3, seed) for seed in (0, 1))
    np.testing.assert_allclose(downmix_channels(left, right), (left + right) / 2, atol=1e-6)


def test_both_sides_of_call_are_kept(speech):
    """The second speaker is on the noisier line, and is silent for the first two blocks."""
    reply, pause = synthesize_speech(1), np.zeros(3 * SAMPLE_RATE)
    left = np.concatenate([speech, speech, speech, speech, pause, speech])
    right = np.concatenate([pause, pause, pause, pause, reply, pause]) + 0.005 * synthesize_noise(
        18
    )
    mono = downmix_channels(left, right).reshape(6, -1)
    assert np.corrcoef(mono[4], reply)[0, 1] > 0.95
    assert np.corrcoef(mono[5], speech)[0, 1] > 0.95


@pytest.mark.parametrize("synthesize", [*INTERFERERS, lambda seconds: 0 * synthesize_noise(3)])
def test_track_with_speech_is_selected(synthesize, speech, tmp_path):
    path = tmp_path / "a.mkv"
    np.testing.assert_allclose(
        decode_tracks(path, [0.1 * synthesize(3), speech]), speech, atol=1e-4
    )
    np.testing.assert_allclose(decode_clip(Excerpt(path, 1.5, 3))[1], speech[24_000:], atol=1e-4)


def test_first_track_is_kept_unless_it_lacks_speech_or_signal(speech, tmp_path):
    path, music = tmp_path / "a.mkv", 0.1 * synthesize_music(3)
    np.testing.assert_allclose(
        decode_tracks(path, [speech, synthesize_speech(1)]), speech, atol=1e-4
    )
    np.testing.assert_allclose(decode_tracks(path, [0 * music, music]), music, atol=1e-4)
