import numpy as np
import pytest
from scipy.fft import dct

from talkprint import Clip
from talkprint.core.text import tokenize_text
from talkprint.features import Stream, extract_features
from talkprint.features.audio.spectra import (
    RELATIVE_FLOOR,
    FilterBank,
    FilterBankConfig,
    build_filters,
    compute_cepstra,
)
from talkprint.features.streams import append_deltas
from talkprint.media import Sound


def extract_audio(samples):
    return extract_features(Clip(audio=samples, sample_rate=16_000))


def test_filter_bank_equals_naive_version_for_any_blocks():
    samples = np.random.default_rng(0).normal(size=4000).astype(np.float32)
    bank = FilterBank(25, 11, {"x": FilterBankConfig(26)})
    for start, block in zip([0, 3, 100, 1777], np.split(samples, [3, 100, 1777]), strict=True):
        bank.add(Sound(0.5 + start / 16_000, block))
    stream = bank.finish()["x"]
    emphasized = samples - 0.97 * np.append(0, samples[:-1])
    assert len(stream) == (4000 - 400) // 176 + 1
    for i, frame in enumerate(stream.values):
        power = np.abs(np.fft.rfft(emphasized[176 * i :][:400] * np.hamming(400), 512)) ** 2
        floor = RELATIVE_FLOOR * np.exp(stream.values).mean()
        assert frame == pytest.approx(
            np.log(power @ build_filters(FilterBankConfig(26)) + floor), abs=1e-3
        )
        assert stream.times[i] == pytest.approx(0.5125 + 0.011 * i)
    assert compute_cepstra(stream.values, 13) == pytest.approx(
        dct(stream.values, norm="ortho")[:, 1:14], abs=1e-4
    )


def test_mfcc_streams_have_expected_sizes_and_are_gain_invariant(synthesize_clip):
    loud, soft = (
        extract_audio(synthesize_clip(0, 0).audio).streams,
        extract_audio(synthesize_clip(0, 0).audio / 30).streams,
    )
    for name, size in (("mfcc_energy", 28), ("mfcc_cmn", 38)):
        assert loud[name].values.shape[1] == size
        assert loud[name].values == pytest.approx(soft[name].values, abs=0.01)


def test_deltas_are_slopes():
    assert append_deltas(3.0 * np.arange(9)[:, None])[2:-2, 1] == pytest.approx(3)


def test_streams_are_matched_by_time_without_drift():
    video = Stream(np.arange(30_000) / 30, np.arange(30_000))
    times = np.arange(90_000) * 0.011
    assert np.abs(video.sample_at(times) / 30 - times).max() <= 1 / 60 + 1e-9


@pytest.mark.parametrize("text", ["4 7 1", "471", "Four, seven, one.", " 4-seven\t1!", "٤٧١"])
def test_prompt_spellings_give_same_tokens(text):
    assert tokenize_text(text) == ("four", "seven", "one")


def test_tokenizer_keeps_non_english_words():
    assert tokenize_text("Grüß dich, l'été! नमस्ते 你好") == (
        "grüss",
        "dich",
        "lété",
        "नमस्ते",
        "你",
        "好",
    )


def test_long_clip_is_subsampled_and_keeps_its_times(synthesize_clip):
    speech = np.resize(synthesize_clip(0, 0).audio, 16_000 * 400)
    speech[16_000 * 363 : 16_000 * 365] = 0
    features = extract_audio(speech)
    speech_mask = features.streams["speech"]
    assert features.duration == pytest.approx(400)
    assert 140 < speech_mask.seconds < 160
    assert speech_mask.sample_at(np.arange(365.5, 368, 0.01)).any()
    assert not speech_mask.sample_at(np.arange(363.2, 364.8, 0.01)).any()
