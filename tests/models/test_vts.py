import numpy as np
import pytest

from talkprint.features.audio.spectra import build_dct_basis
from talkprint.models.gmm import DiagonalGmm
from talkprint.models.vts import compute_vts_statistics

BASIS = build_dct_basis(8, 8)


def simulate_statistics(noise_level, seed=0):
    """Return the VTS statistics of simulated noisy frames, with the true offsets and channel."""
    rng = np.random.default_rng(seed)
    means = rng.normal(0, 2, (1, 6, 16)) * np.repeat([1, 0], 8)
    means -= means.mean(axis=1)
    offsets, channel = rng.normal(0, 0.15, (6, 8)), rng.normal(0, 0.5, 8)
    offsets -= offsets.mean(axis=0)
    components = rng.integers(6, size=6000)
    clean = means[0, components, :8] + offsets[components] + channel + rng.normal(0, 0.3, (6000, 8))
    noise = rng.normal(noise_level, 0.1, (2, 6000, 8))
    frames = np.logaddexp(clean @ BASIS, noise[0]), noise[1]
    speech, noise_frames = (np.hstack([f @ BASIS.T, 0 * f]).astype(np.float32) for f in frames)
    model = DiagonalGmm(np.full((1, 6), 1 / 6), means, np.full((1, 6, 16), 0.09))
    return compute_vts_statistics(model, BASIS, speech, noise_frames), offsets, channel


def test_vts_recovers_offsets_and_channel_without_noise():
    statistics, offsets, channel = simulate_statistics(-30)
    assert statistics.channel == pytest.approx(channel, abs=0.03)
    assert (0.3 * statistics.first_order / statistics.precision)[:, :8] == pytest.approx(
        offsets, abs=0.05
    )


def test_vts_recovers_channel_in_noise_with_lower_precision():
    (clean, *_), (noisy, _, channel) = simulate_statistics(-30), simulate_statistics(-1)
    assert noisy.channel == pytest.approx(channel, abs=0.25)
    assert noisy.precision.sum() < clean.precision.sum()
