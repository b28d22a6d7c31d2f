import io
import itertools
from concurrent.futures import ThreadPoolExecutor

import av
import numpy as np
import pytest
from media_forms import (
    AUDIO_ONLY_FORMS,
    FORMS,
    VIDEO_ONLY_FORMS,
    UnseekableFile,
    decode_clip,
    encode_clip,
)
from scipy.signal import correlate

from talkprint.errors import ClipError
from talkprint.media import (
    SAMPLE_RATE,
    Clip,
    Excerpt,
    Sound,
    VideoFrame,
    compute_digest,
    get_clip_name,
    get_duration,
    read,
)
from talkprint.media.audio import split_audio_frames


def decode_time_marker(rgb):
    white = np.flatnonzero(rgb[32].min(axis=1) > 228)
    return (white.mean() - 15.5) / 2 / 25


def estimate_lag_and_gain(decoded_samples, samples):
    scores = correlate(decoded_samples, samples)
    return (scores.argmax() - len(samples) + 1) / SAMPLE_RATE, scores.max() / (samples @ samples)


@pytest.mark.parametrize("form", FORMS)
def test_every_format_decodes_to_source_frames_and_audio(
    form, video_path, frames, samples, tmp_path
):
    decoded_frames, decoded_samples = decode_clip(FORMS[form](video_path, tmp_path))
    delays = []
    if form in AUDIO_ONLY_FORMS:
        assert not decoded_frames
    else:
        times = np.array([time for time, _ in decoded_frames])
        assert 50 <= len(times) <= 90
        assert np.diff(times).min() >= 0.03
        marker_times = np.array([decode_time_marker(rgb) for _, rgb in decoded_frames])
        errors = [
            np.abs(rgb - frames[round(time * 25)].astype(int)).mean()
            for time, (_, rgb) in zip(marker_times, decoded_frames, strict=True)
        ]
        assert np.median(errors) < 4
        delays += list(np.percentile(times - marker_times, [10, 90]))
    if form in VIDEO_ONLY_FORMS:
        assert not len(decoded_samples)
    else:
        lag, gain = estimate_lag_and_gain(decoded_samples, samples)
        assert gain == pytest.approx(1, abs=0.1)
        delays.append(lag)
    assert np.ptp(delays) < 0.045
    assert np.abs(delays).max() < 0.1


@pytest.mark.parametrize("suffix", [".mp4", ".mkv", ".avi", ".ts"])
@pytest.mark.parametrize("start", [0.4, 2.2])
def test_excerpt_equals_slice_of_whole_file(suffix, start, video_path, tmp_path):
    path = encode_clip(tmp_path / f"whole{suffix}", *decode_clip(video_path))
    whole_frames, whole_audio = decode_clip(path)
    decoded_frames, audio = decode_clip(Excerpt(path, start, start + 0.6))
    expected = [(t - start, rgb) for t, rgb in whole_frames if -1e-6 < t - start < 0.6 - 1e-6]
    assert [time for time, _ in decoded_frames] == pytest.approx([time for time, _ in expected])
    assert np.array_equal([rgb for _, rgb in decoded_frames], [rgb for _, rgb in expected])
    assert len(audio) == 0.6 * SAMPLE_RATE
    assert estimate_lag_and_gain(whole_audio, audio)[0] == pytest.approx(start, abs=0.002)


@pytest.mark.parametrize(
    "span", [(-1, 1), (2, 1), (0, np.nan), (0, 4000), (5, 6), (1e15, 1e15 + 1)]
)
def test_invalid_excerpt_is_rejected(span, video_path):
    with pytest.raises(ClipError, match=r"source\.mp4"):
        list(read(Excerpt(video_path, *span)))


def test_only_requested_streams_are_decoded(video_path):
    assert {type(item) for item in read(video_path, audio=False)} == {VideoFrame}
    assert {type(item) for item in read(video_path, video=False)} == {Sound}
    assert not list(read(video_path, audio=False, video=False))


@pytest.mark.parametrize("wrap", [lambda file: file, UnseekableFile])
def test_open_file_is_read_concurrently_and_left_open(wrap, video_path):
    file = wrap(io.BytesIO(video_path.read_bytes()))
    with ThreadPoolExecutor(3) as pool:
        results = list(pool.map(decode_clip, [file] * 3))
    assert all(np.array_equal(audio, decode_clip(video_path)[1]) for _, audio in results)
    assert compute_digest(file) == compute_digest(video_path)
    assert not file.closed


def test_digest_depends_on_content_not_name(video_path, samples):
    def compute_array_digest(rate, name):
        return compute_digest(Clip(audio=samples, sample_rate=rate, name=name))

    assert (
        compute_array_digest(8000, "a")
        == compute_array_digest(8000, "b")
        != compute_array_digest(16000, "a")
    )
    assert (
        len(
            {
                compute_digest(video_path),
                compute_digest(Excerpt(video_path, 0, 1)),
                compute_digest(Excerpt(video_path, 0, 2)),
            }
        )
        == 3
    )


def test_clip_names(video_path):
    with video_path.open("rb") as file:
        assert get_clip_name(file) == get_clip_name(video_path) == str(video_path)
    assert get_clip_name(Excerpt("a.mp4", 1, 2.5)) == "a.mp4[1-2.5 s]"
    assert get_clip_name(io.BytesIO()) == "open file"


def test_audio_gap_is_filled_with_silence(samples, tmp_path):
    def delay_packet(packet):
        if packet.pts * packet.time_base >= 1:
            packet.pts = packet.dts = packet.pts + round(12 / packet.time_base)
        return packet

    path = encode_clip(
        tmp_path / "gap.mkv", samples=samples, audio_codec="flac", filter_packet=delay_packet
    )
    blocks = list(read(path))
    for block, next_block in itertools.pairwise(blocks):
        assert next_block.time == pytest.approx(block.time + len(block.samples) / SAMPLE_RATE)
    decoded_samples = decode_clip(path)[1]
    assert not decoded_samples[2 * SAMPLE_RATE : 12 * SAMPLE_RATE].any()
    assert estimate_lag_and_gain(decoded_samples, samples[-SAMPLE_RATE:]) == pytest.approx(
        (14, 1), abs=0.01
    )


def test_concatenated_recordings_have_continuous_times(video_path, tmp_path):
    decoded_frames, audio = decode_clip(video_path)
    first = encode_clip(tmp_path / "a.ts", decoded_frames, audio).read_bytes()
    second = encode_clip(
        tmp_path / "b.ts", decoded_frames, audio, layout="stereo", gains=(1, 1)
    ).read_bytes()
    joined_frames, joined_audio = decode_clip(io.BytesIO(first + second))
    assert len(joined_frames) == 150
    assert len(joined_audio) / SAMPLE_RATE == pytest.approx(6, abs=0.2)


@pytest.mark.parametrize("rate", [16_000, 48_000])
def test_non_finite_samples_are_zeroed(rate, samples, tmp_path):
    corrupted = samples.copy()
    corrupted[[100, 5000, 9000, 20000]] = np.nan, np.inf, -np.inf, 1e38
    path = encode_clip(
        tmp_path / "nan.wav", samples=corrupted, audio_codec="pcm_f32le", sample_rate=rate
    )
    decoded_samples = decode_clip(path)[1]
    assert np.isfinite(decoded_samples).all()
    assert np.median(np.abs(decoded_samples - samples)) < 1e-3


@pytest.mark.parametrize(
    "convert",
    [
        lambda x: x.astype(np.float64),
        lambda x: (x * 2**15).astype(np.int16),
        lambda x: (x * 2**31).astype(">i4"),
        lambda x: (x * 128 + 128.5).astype(np.uint8),
        lambda x: np.column_stack([x, -x]),
        lambda x: np.column_stack([np.full_like(x, 0.5), x]),
        lambda x: np.tile(x, (9, 1)).T,
    ],
)
def test_audio_arrays_of_any_type_and_layout(convert, samples):
    decoded_samples = decode_clip(Clip(audio=convert(samples), sample_rate=SAMPLE_RATE))[1]
    assert decoded_samples.dtype == np.float32
    np.testing.assert_allclose(decoded_samples, samples, atol=0.005)


def test_resampling_is_seamless_across_blocks():
    def synthesize_tone(rate):
        return np.sin(2 * np.pi * 440 * np.arange(12 * rate) / rate)

    decoded_samples = decode_clip(Clip(audio=synthesize_tone(44_100), sample_rate=44_100))[1]
    np.testing.assert_allclose(
        decoded_samples[50:-50], synthesize_tone(SAMPLE_RATE)[50:-50], atol=1e-3
    )


@pytest.mark.parametrize(("rate", "step"), [(25, 1), (30, 1), (50, 2), (60, 2), (120, 4)])
def test_high_frame_rate_arrays_are_subsampled(rate, step, frames):
    decoded_frames = list(read(Clip(frames=frames, frame_rate=rate)))
    assert [frame.time for frame in decoded_frames] == pytest.approx(np.arange(0, 75, step) / rate)
    assert np.array_equal(decoded_frames[1].rgb(), frames[step])


@pytest.mark.parametrize(("frame_rate", "min_count", "max_count"), [(30, 74, 75), (60, 36, 44)])
def test_timestamp_jitter_does_not_change_frame_rate(
    frame_rate, min_count, max_count, frames, tmp_path
):
    times = (np.arange(75) + np.random.default_rng(0).uniform(0, 0.8, 75)) / frame_rate
    settings = {"video_codec": "libvpx", "variable_rate": True, "live": True}
    timed_frames = list(zip(times, frames, strict=True))
    path = encode_clip(tmp_path / "a.webm", timed_frames, frame_rate=frame_rate, **settings)
    assert min_count <= len(list(read(path))) <= max_count


def test_real_recordings(data_directory):
    assert next(read(data_directory / "formats/phone-rotated.mov", audio=False)).rgb().shape == (
        640,
        480,
        3,
    )
    browser = list(read(data_directory / "formats/chrome-no-duration.webm", video=False))
    assert browser[-1].time + len(browser[-1].samples) / SAMPLE_RATE == pytest.approx(51, abs=0.2)
    times = [
        frame.time for frame in read(data_directory / "deepfake-timit/mdab0/sa2.avi", audio=False)
    ]
    assert times == pytest.approx(np.arange(112) / 25)


def test_get_duration_reads_header(video_path, frames, tmp_path):
    assert get_duration(video_path) == pytest.approx(3, abs=0.1)
    assert get_duration(Excerpt(video_path, 1, 60)) == pytest.approx(2, abs=0.1)
    assert get_duration(Clip(frames=frames, frame_rate=50)) == 1.5
    assert get_duration(FORMS["webm with no duration"](video_path, tmp_path)) is None


@pytest.mark.parametrize("suffix", [".mkv", ".mp4", ".avi", ".flv", ".ogg"])
def test_metadata_need_not_be_utf8(suffix, samples, tmp_path):
    path = tmp_path / f"clip{suffix}"
    codec_name = "libopus" if suffix == ".ogg" else "aac"
    with av.open(path, "w") as container:
        stream = container.add_stream(codec_name, SAMPLE_RATE, layout="mono")
        # PyAV encodes this surrogate as the Latin-1 byte 0xE9.
        container.metadata["title"] = stream.metadata["title"] = "caf\udce9!"
        for frame in [*split_audio_frames(samples, SAMPLE_RATE), None]:
            container.mux(stream.encode(frame))
    assert b"caf\xe9!" in path.read_bytes()
    assert len(decode_clip(path)[1]) >= len(samples) - 100
