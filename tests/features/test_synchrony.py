"""The synchrony score and the mouth motion, on streams."""

from dataclasses import replace

import cv2
import numpy as np
import pytest

from talkprint.features import Stream, extract_features
from talkprint.features.mouth_motion import measure_mouth_motion
from talkprint.features.synchrony import (
    OFFSETS_MS,
    embed_audio,
    embed_mouth,
    pool_steps,
    score_steps,
    score_synchrony,
)
from talkprint.features.synchrony_network import AUDIO_LAYERS, load_weights, run_audio_encoder


@pytest.fixture(scope="module")
def streams(synthesize_clip):
    features = extract_features(synthesize_clip(0, 3))
    return features.streams["mouth_frames"], features.streams["mel"]


def test_audio_encoder_equals_naive_convolution():
    weights = load_weights()["audio"]
    inputs = hidden = np.random.default_rng(0).standard_normal((12, 20), np.float32)
    for index, (size, dilation) in enumerate(AUDIO_LAYERS):
        taps = weights[f"temporal{index}.weight"].reshape(size, hidden.shape[1], -1)
        outputs = np.tile(weights[f"temporal{index}.bias"], (12, 1))
        for step, tap in np.ndindex(12, size):
            if 0 <= (source := step + (tap - size // 2) * dilation) < 12:
                outputs[step] += hidden[source] @ taps[tap]
        hidden = outputs.clip(0) + (hidden if index else 0)
    outputs = hidden @ weights["output.weight"] + weights["output.bias"]
    expected = outputs / np.hypot(np.linalg.norm(outputs, axis=1, keepdims=True), 2)
    np.testing.assert_allclose(run_audio_encoder(inputs, weights), expected, atol=1e-4)


@pytest.mark.parametrize("frame_rate", [15, 30, 60])
def test_score_and_motion_survive_frame_rate_and_mirroring(streams, frame_rate):
    frames, mel = streams
    times = np.arange(frames.times[0], frames.times[-1], 1 / frame_rate)
    resampled = Stream(times, frames.sample_at(times)[..., ::-1])
    score = score_synchrony(resampled, mel)
    assert score.llr > 5
    assert abs(score.offset_ms) <= 20
    expected = np.median(measure_mouth_motion(frames).values)
    assert np.median(measure_mouth_motion(resampled).values) == pytest.approx(expected, rel=0.25)


def test_score_does_not_depend_on_gain_or_start_time(streams):
    frames, mel = streams
    later = Stream(frames.times + 3600, frames.values), Stream(mel.times + 3600, mel.values - 6)
    assert score_synchrony(*later) == pytest.approx(score_synchrony(frames, mel), abs=0.01)


def test_steps_locate_the_synchronous_half(streams):
    frames, mel = streams
    middle = len(mel) // 2
    half_reversed = np.concatenate([mel.values[:middle], mel.values[middle:][::-1]])
    steps = score_steps(embed_mouth(frames), embed_audio(replace(mel, values=half_reversed)))
    is_first_half = steps.times < mel.times[middle]
    at_zero = steps.values[:, OFFSETS_MS == 0]
    assert at_zero[is_first_half].sum() > 3 > 0 > at_zero[~is_first_half].sum()


@pytest.mark.parametrize("seed", range(5))
def test_noise_and_frozen_mouth_never_give_positive_llr(streams, seed):
    (frames, mel), rng = streams, np.random.default_rng(seed)
    noise = replace(mel, values=rng.normal(0, seed / 2, mel.values.shape))
    frozen = replace(frames, values=np.broadcast_to(frames.values[10 * seed], frames.values.shape))
    assert score_synchrony(frames, noise).llr < 0
    assert score_synchrony(frozen, mel).llr < 0
    assert measure_mouth_motion(frozen).values.max() == 0


def test_gaps_have_no_steps(streams):
    frames, mel = streams
    frames, mel = frames[abs(frames.times - 0.7) > 0.2], mel[abs(mel.times - 1.7) > 0.2]
    steps = score_steps(embed_mouth(frames), embed_audio(mel))
    assert np.abs(steps.times[:, None] - [0.7, 1.7]).min() > 0.17
    assert pool_steps(steps).llr > 0


@pytest.mark.parametrize("length", [0, 1, 2])
def test_too_short_streams_give_no_evidence(streams, length):
    frames, mel = streams
    for score in score_synchrony(frames[:length], mel), score_synchrony(frames, mel[:length]):
        assert score.seconds == 0
        assert score.llr < 0
    assert len(measure_mouth_motion(frames[:length])) == min(length, 1)


def test_affine_motion_and_flicker_are_not_deformation(streams):
    frames, _ = streams
    warped = [
        cv2.warpAffine(
            frames.values[20] * (1 + 0.1 * wave),
            np.array([[1, 0.05 * wave, 0], [0, 1 + 0.1 * wave, -wave]]),
            (32, 32),
            borderMode=cv2.BORDER_REPLICATE,
        )
        for wave in np.sin(20 * frames.times)
    ]
    assert np.median(measure_mouth_motion(replace(frames, values=np.array(warped))).values) < 0.7
    assert np.median(measure_mouth_motion(frames).values) > 1.5
