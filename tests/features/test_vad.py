import numpy as np
import pytest
from non_speech import (
    get_times,
    synthesize_beep,
    synthesize_dtmf,
    synthesize_hum,
    synthesize_music,
    synthesize_noise,
    synthesize_ring_tone,
)
from scipy.signal import butter, sosfilt

from talkprint import Clip
from talkprint.core.types import FailureCause, Modality
from talkprint.core.vad_network import compute_speech_probability, compute_vad_energies
from talkprint.features import ExtractionConfig, extract_features
from talkprint.features.audio.vad import get_noise_frames
from talkprint.media import SAMPLE_RATE, read
from talkprint.synthetic import SyntheticSpeaker

NON_SPEECH = {
    "beep": synthesize_beep(0.5),
    "ring tone": synthesize_ring_tone(6),
    "DTMF": synthesize_dtmf(2),
    "music": synthesize_music(5),
    "hum": synthesize_hum(3),
    "late hum": synthesize_hum(3) * (get_times(3) > 1),
    "modulated hum": synthesize_hum(3) * (1 + 0.8 * np.sin(25 * get_times(3))),
    "white noise": synthesize_noise(3),
}
PADDING = {"digital silence": np.zeros(48_000), "dither": 3e-4 * synthesize_noise(3)}


def extract_audio(samples, segmenter=None):
    config = ExtractionConfig(streams=frozenset({"waveform", "mfcc_energy"}), segmenter=segmenter)
    return extract_features(Clip(audio=samples, sample_rate=SAMPLE_RATE), config=config)


def synthesize_speech(speaker=0, pause_samples=0):
    """Return an utterance in light noise, of a whole number of 10 ms and of 11 ms frames."""
    speech = SyntheticSpeaker(speaker).synthesize_audio("four seven one nine two six five", seed=0)
    speech = np.pad(0.05 * speech[: len(speech) // 1760 * 1760] / speech.std(), pause_samples)
    return speech + 0.001 * synthesize_noise(len(speech) / SAMPLE_RATE)


def decode_audio(path):
    return np.concatenate([block.samples for block in read(path, video=False)])


@pytest.fixture(scope="module", params=["synthetic", "real"])
def speech(request):
    if request.param == "synthetic":
        return synthesize_speech(pause_samples=3520)  # the noise estimate needs 15 % of pauses
    return decode_audio(
        request.getfixturevalue("data_directory") / "deepfake-timit/faks0/sx223.avi"
    )


@pytest.mark.parametrize("name", NON_SPEECH)
def test_non_speech_is_rejected(name):
    assert extract_audio(0.1 * NON_SPEECH[name]).failures[Modality.AUDIO] is FailureCause.NO_SPEECH


@pytest.mark.parametrize("name", [*NON_SPEECH, *PADDING])
def test_non_speech_around_speech_changes_no_feature(name, speech):
    padding = 0.1 * (NON_SPEECH | PADDING)[name]
    expected, actual = extract_audio(speech), extract_audio(np.r_[padding, speech, padding])
    start, end = np.cumsum([len(padding), len(speech)]) / SAMPLE_RATE
    for stream_name in "speech", "noise":
        mask = actual.streams[stream_name]
        assert start < mask.times[mask.values].min() < mask.times[mask.values].max() < end
    assert start < actual.streams["waveform"].times[0] < actual.streams["waveform"].times[-1] < end
    assert actual.quality.speech_seconds == pytest.approx(expected.quality.speech_seconds, rel=0.1)
    assert actual.quality.snr_db == pytest.approx(expected.quality.snr_db, abs=2)
    mel = expected.streams["mel"][5:-5]  # its floor would move with the padding's energy
    np.testing.assert_allclose(
        actual.streams["mel"].sample_at(mel.times + start), mel.values, atol=0.3
    )


@pytest.mark.parametrize("snr_db", [10, 0, -5])
@pytest.mark.parametrize("noise_type", ["white", "babble"])
def test_speech_is_detected_in_noise(noise_type, snr_db, speech):
    noise = synthesize_noise(len(speech) / SAMPLE_RATE, seed=1)
    if noise_type == "babble":
        noise = sum(np.resize(synthesize_speech(i)[2500 * i :], len(speech)) for i in range(1, 7))
    features = extract_audio(speech + noise * speech.std() / noise.std() * 10 ** (-snr_db / 20))
    assert features.quality.speech_seconds > 0.4 * extract_audio(speech).quality.speech_seconds


def test_telephone_speech_is_detected(speech):
    filtered = sosfilt(butter(6, [300, 3400], "bandpass", fs=SAMPLE_RATE, output="sos"), speech)
    features = extract_features(Clip(audio=filtered[::2], sample_rate=8000))
    assert features.quality.speech_seconds > 0.6 * extract_audio(speech).quality.speech_seconds


def test_speech_is_located_and_snr_is_estimated():
    speech = np.pad(synthesize_speech(1), SAMPLE_RATE)
    noise = synthesize_noise(len(speech) / SAMPLE_RATE, seed=1) * speech.std() / 10**0.5
    features = extract_audio(speech + noise)
    mask = features.streams["speech"]
    assert 1 < mask.times[mask.values].min() < 1.6
    assert mask.times[mask.values].max() < features.duration - 1
    assert features.quality.snr_db == pytest.approx(10, abs=2.5)


def test_cropped_features_have_noise_frames():
    cropped = extract_audio(np.pad(synthesize_speech(), (0, 8000))).crop(0.8, 1.0)
    assert not cropped.streams["noise"].values.any()
    assert get_noise_frames(cropped).any()


def test_long_clip_keeps_16_s_of_speech_as_waveform():
    speech = np.resize(synthesize_speech(), 30 * SAMPLE_RATE)
    samples = np.r_[0.1 * synthesize_music(40), speech, 0.001 * synthesize_noise(20)]
    waveform = extract_audio(samples).streams["waveform"]
    assert len(waveform) == 1600
    assert 40 < waveform.times[0] < waveform.times[-1] < 70.3
    rows = samples.reshape(-1, 160)[(100 * waveform.times).astype(int)]
    np.testing.assert_allclose(waveform.values, rows, atol=1e-6)


def test_probability_is_local_and_gain_invariant():
    energies = compute_vad_energies(np.float32(np.resize(synthesize_speech(), 35 * SAMPLE_RATE)))
    expected = compute_speech_probability(energies)[2900:3100]  # across a batch boundary
    actual = compute_speech_probability(energies[2800:3200] / 1000)[100:300]
    np.testing.assert_allclose(actual, expected, atol=1e-3)


class SecondHalfSegmenter:
    """Reports speech in the second half of each window."""

    fingerprint = "stub"
    window_lengths = ()

    def segment_windows(self, windows):
        self.window_lengths += (windows.shape[1],)
        no_speaker = np.repeat([1.0, 1e-3], windows.shape[1] // 540)
        return np.log(np.column_stack([no_speaker, *[(1.001 - no_speaker) / 6] * 6]))[None]


def test_segmenter_locates_utterances():
    segmenter, samples = SecondHalfSegmenter(), np.resize(synthesize_speech(), 12 * SAMPLE_RATE)
    mask = extract_audio(samples, segmenter).streams["speech"]
    assert segmenter.window_lengths == (96_000, 96_000)  # not padded to 10 s
    assert not mask.values[np.abs(mask.times % 6 - 1.5) < 1].any()
    assert mask.values[mask.times % 6 > 3].mean() > 0.4


def test_segmenter_false_alarm_on_music_is_suppressed():
    samples = np.r_[0.1 * synthesize_music(6), np.resize(synthesize_speech(), 6 * SAMPLE_RATE)]
    assert extract_audio(samples, SecondHalfSegmenter()).streams["waveform"].times[0] > 8.5
