"""Frame-level refinement of speaker changes, with one Gaussian per speaker on cepstra."""

from functools import cache

import numpy as np

from talkprint.core.tensors import subsample_uniformly
from talkprint.features.audio.spectra import compute_cepstra
from talkprint.features.speakers.spool import AudioSpool
from talkprint.inference.xvector import compute_band_energies

FRAME_SECONDS, FRAME_OVERHANG_SECONDS = 0.01, 0.015
CEPSTRUM_COUNT = 24
MIN_TRAINING_SEGMENTS, MAX_TRAINING_SEGMENTS = 3, 30  # per speaker
COVARIANCE_RIDGE = 0.3
MAX_FRAME_LLR = 4.0
FRAME_LLR_SCALE = 0.1  # frames are far from independent
PRIOR_DEVIATION_SECONDS = 0.5


def refine_boundaries(times: np.ndarray, labels: np.ndarray, spool: AudioSpool) -> np.ndarray:
    """Return the segments' `times` (N, 2), with each speaker change at its posterior mean.

    Only a change between two touching segments moves, and only within them.
    """

    changes = np.flatnonzero((np.diff(labels) != 0) & (times[:-1, 1] == times[1:, 0]))

    def read_cepstra(start: float, end: float) -> np.ndarray:
        samples = spool.read_samples(start, end + FRAME_OVERHANG_SECONDS)
        energies = compute_band_energies(np.pad(samples, (0, max(400 - len(samples), 0))))
        return compute_cepstra(np.log(energies + 1), CEPSTRUM_COUNT)

    @cache
    def fit_gaussian(label: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the mean and the whitening matrix."""
        rows = np.flatnonzero(labels == label)
        if len(inner_rows := np.setdiff1d(rows, [changes, changes + 1])) >= MIN_TRAINING_SEGMENTS:
            rows = inner_rows  # a segment at a change would confirm its current boundary
        rows = subsample_uniformly(rows, MAX_TRAINING_SEGMENTS)
        frames = np.concatenate([read_cepstra(*times[row]) for row in rows])
        covariance = np.cov(frames.T, bias=True) + COVARIANCE_RIDGE * np.eye(CEPSTRUM_COUNT)
        return frames.mean(axis=0), np.linalg.inv(np.linalg.cholesky(covariance)).T

    def compute_log_likelihoods(frames: np.ndarray, label: int) -> np.ndarray:
        mean, whitening = fit_gaussian(label)
        distances = (((frames - mean) @ whitening) ** 2).sum(axis=1)
        return np.log(whitening.diagonal()).sum() - distances / 2

    refined = times.copy()
    for index in changes:
        start, estimate, end = refined[index, 0], times[index, 1], times[index + 1, 1]
        frames = read_cepstra(start, end)
        left, right = (
            compute_log_likelihoods(frames, label) for label in labels[index : index + 2]
        )
        candidates = start + (np.arange(len(frames)) + 0.5) * (end - start) / len(frames)
        scores = FRAME_LLR_SCALE * (left - right).clip(-MAX_FRAME_LLR, MAX_FRAME_LLR).cumsum()
        scores -= ((candidates - estimate) / PRIOR_DEVIATION_SECONDS) ** 2 / 2
        boundary = np.average(candidates, weights=np.exp(scores - scores.max()))
        refined[index, 1] = refined[index + 1, 0] = boundary
    return refined
