"""Vector Taylor series (VTS) compensation of a clean-speech GMM for noise and channel.

In each log-mel band, noisy = log(exp(clean + channel) + exp(noise)). Linearizing at each Gaussian
gives its noisy mean and variance, and the Jacobian of the noisy mean with respect to the clean.
Shapes: K components, C cepstral coefficients, T speech frames, N noise frames.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np

from talkprint.models.gmm import DiagonalGmm, accumulate_statistics

ITERATION_COUNT = 2


@dataclass(frozen=True)
class VtsStatistics:
    """Statistics of a speaker's offsets from the clean means, in clean standard deviations.

    The maximum-likelihood offset is `first_order / precision`. Both are additive over clips.

    Attributes:
        first_order: (K, 2C).
        precision: (K, 2C).
        channel: (C,) the long-term cepstral mean of the speech without the noise.
        fit: Per frame and dimension. It is low for non-speech audio.
    """

    first_order: np.ndarray
    precision: np.ndarray
    channel: np.ndarray
    mean_log_likelihood: float


def compute_vts_statistics(
    clean_gmm: DiagonalGmm, basis: np.ndarray, speech: np.ndarray, noise: np.ndarray
) -> VtsStatistics:
    """Estimate the channel, and accumulate statistics under the compensated model.

    Args:
        clean_gmm: One state over cepstra and their deltas.
        basis: (C, bands) float32, the DCT from log-mel energies to cepstra.
        speech: (T, 2C) cepstra and deltas of the noisy speech.
        noise: (N, 2C) cepstra and deltas of the noise alone.
    """
    cepstrum_count = len(basis)
    means, variances = (p[0].astype(np.float32) for p in (clean_gmm.means, clean_gmm.variances))
    static_means, delta_means = means[:, :cepstrum_count], means[:, cepstrum_count:, None]
    noise_log_mel = noise[:, :cepstrum_count].mean(axis=0) @ basis
    noise_variance = noise.var(axis=0) + 0.01
    posterior_snr = np.exp(speech[:, :cepstrum_count] @ basis - noise_log_mel)
    speech_log_mel = noise_log_mel + np.log(np.maximum(posterior_snr - 1, 0.1)).mean(axis=0)
    channel = prior_channel = basis @ speech_log_mel
    outer_products = _compute_outer_products(basis.shape, basis.tobytes())

    def multiply_blocks(rows: np.ndarray, matrices: np.ndarray) -> np.ndarray:
        """Multiply the static and the delta half of `rows` (K, 2C) by `matrices` (K, C, C)."""
        return (rows.reshape(-1, 2, cepstrum_count) @ matrices).reshape(len(matrices), -1)

    for iteration in range(ITERATION_COUNT):
        clean_log_mel = (static_means + channel) @ basis
        noisy_log_mel = np.logaddexp(clean_log_mel, noise_log_mel)
        band_gains = np.exp(clean_log_mel - noisy_log_mel)
        jacobian = (band_gains @ outer_products).reshape(-1, cepstrum_count, cepstrum_count)
        squared_jacobian, diagonal = jacobian**2, jacobian.diagonal(axis1=1, axis2=2)
        noisy_means = np.hstack([noisy_log_mel @ basis.T, (jacobian @ delta_means)[..., 0]])
        # The noise's Jacobian is I - J, whose elementwise square is J^2 plus a diagonal.
        noisy_variances = np.maximum(
            multiply_blocks(variances + noise_variance, squared_jacobian)
            + noise_variance * np.tile(1 - 2 * diagonal, 2),
            0.7 * np.minimum(variances, noise_variance),
        )
        noisy_gmm = DiagonalGmm(clean_gmm.weights, noisy_means[None], noisy_variances[None])
        statistics = accumulate_statistics(noisy_gmm, speech)
        counts = statistics.counts[0, :, None].astype(np.float32)
        centered = statistics.first_order[0].astype(np.float32) - counts * noisy_means
        first_order = multiply_blocks(centered / noisy_variances, jacobian)
        if iteration < ITERATION_COUNT - 1:  # a Gauss-Newton step under a unit-variance prior
            weights = np.sqrt(counts / noisy_variances[:, :cepstrum_count])[..., None]
            weighted = (jacobian * weights).reshape(-1, cepstrum_count)
            hessian = weighted.T @ weighted + np.eye(cepstrum_count, dtype=np.float32)
            gradient = first_order[:, :cepstrum_count].sum(axis=0) - (channel - prior_channel)
            channel = channel + np.linalg.solve(hessian, gradient)
    precision = multiply_blocks(counts / noisy_variances, squared_jacobian) * variances
    return VtsStatistics(
        first_order * np.sqrt(variances),
        precision,
        channel,
        statistics.log_likelihood / speech.size,
    )


@cache
def _compute_outer_products(shape: tuple[int, int], basis_bytes: bytes) -> np.ndarray:
    """Return (bands, C * C): the outer product of each column of the basis with itself."""
    basis = np.frombuffer(basis_bytes, np.float32).reshape(shape)
    return np.einsum("ib,jb->bij", basis, basis).reshape(shape[1], -1)
