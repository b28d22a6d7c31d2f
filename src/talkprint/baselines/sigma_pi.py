"""Sigma-Pi sampling (Wu eq. 2), which summarizes a segment of features in one value a channel."""

import numpy as np

from talkprint.features.streams import WINDOW_SECONDS, Stream, get_window_indices

LAG_SECONDS, SPAN_SECONDS, SEGMENT_SECONDS = 0.5, 0.15, 1.5  # the paper's t0, delta t and segment


def compute_sigma_pi(
    values: np.ndarray, lag: int, span: int, *, channel_shift: int = 0, channel_count: int = 1
) -> np.ndarray:
    """For each channel f of (T, F), return the mean over t of p(t, f) times the mean of p over
    `span` frames from t + `lag` and `channel_count` channels from f + `channel_shift`.

    Channels whose large window would exceed F are omitted. If T < `lag` + `span`, both shrink in
    proportion.
    """
    if lag + span > len(values):
        scale = len(values) / 2 / (lag + span)
        lag, span = int(lag * scale), max(1, int(span * scale))
    integral = np.pad(values.astype(float), ((1, 0), (1, 0))).cumsum(axis=0).cumsum(axis=1)
    time_sums = integral[span:] - integral[:-span]
    window_sums = time_sums[:, channel_count:] - time_sums[:, :-channel_count]
    means = window_sums[lag:] / (span * channel_count)
    last_channel = min(values.shape[1], means.shape[1] - channel_shift)
    channels = np.arange(max(0, -channel_shift), last_channel)
    return (values[: len(means), channels] * means[:, channels + channel_shift]).mean(axis=0)


def compute_windowed_sigma_pi(
    stream: Stream,
    *,
    lag: float = LAG_SECONDS,
    span: float = SPAN_SECONDS,
    segment: float = SEGMENT_SECONDS,
) -> np.ndarray:
    """Return (W, F): the values of the `segment` around each window. Arguments are in seconds."""
    hop = stream.seconds / len(stream)
    length = min(len(stream), round(segment / hop))
    centers = (np.arange(get_window_indices(stream.times)[-1] + 1) + 0.5) * WINDOW_SECONDS
    starts = (np.searchsorted(stream.times, centers) - length // 2).clip(0, len(stream) - length)
    lag_frames, span_frames = round(lag / hop), max(1, round(span / hop))
    segments = (stream.values[start : start + length] for start in starts)
    return np.array([compute_sigma_pi(s, lag_frames, span_frames) for s in segments], np.float32)
