import io
import struct
import tracemalloc

import numpy as np
import pytest
from media_forms import decode_clip, encode_clip

from talkprint.media import SAMPLE_RATE, MediaError, MediaErrorCause, read_stream


class TrickleFile(io.RawIOBase):
    """A pipe on which `content` arrives 200 bytes at a time."""

    def __init__(self, content):
        self.content = io.BytesIO(content)

    def read(self, byte_count):
        return self.content.read(min(byte_count, 200))


def build_wav_header(data_bytes):
    fields = b"RIFF", 0xFFFFFFFF, b"WAVEfmt ", 16, 1, 1, SAMPLE_RATE, 2 * SAMPLE_RATE, 2, 16
    return struct.pack("<4sI8sIHHIIHH4sI", *fields, b"data", data_bytes)


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("a.wav", {"audio_codec": "pcm_s16le", "sample_rate": 16_000}),
        ("a.wav", {"audio_codec": "pcm_s16le", "sample_rate": 8_000}),
        ("a.wav", {"audio_codec": "pcm_s16le", "layout": "stereo", "gains": (1, 1)}),
        ("a.ogg", {"audio_codec": "libopus", "options": {"page_duration": "100000"}}),
        ("a.mkv", {"audio_codec": "libopus", "options": {"cluster_time_limit": "100"}}),
        ("a.ts", {}),
    ],
)
def test_blocks_are_yielded_as_bytes_arrive(name, settings, tmp_path):
    noise = np.random.default_rng(0).normal(0, 0.1, 8 * SAMPLE_RATE)  # for a constant bit rate
    path = encode_clip(tmp_path / name, samples=noise, live=True, **settings)
    pipe, blocks = TrickleFile(path.read_bytes()), []
    for block in read_stream(pipe):
        arrived_seconds = 8 * pipe.content.tell() / path.stat().st_size
        assert arrived_seconds - block.time < 0.9
        assert block.time == pytest.approx(len(blocks) * 0.25, abs=0.01)
        blocks.append(block.samples)
    actual, expected = np.concatenate(blocks), decode_clip(path)[1]
    np.testing.assert_allclose(actual[-100_000:], expected[-100_000:], atol=1e-4)
    assert len(actual) == pytest.approx(len(expected), abs=200)


def test_video_in_stream_is_skipped(video_path, tmp_path):
    path = encode_clip(tmp_path / "a.mkv", *decode_clip(video_path), live=True)
    blocks = list(read_stream(TrickleFile(path.read_bytes()), 0.5))
    assert [len(block.samples) for block in blocks[:6]] == [SAMPLE_RATE // 2] * 6


def test_stream_outlasts_declared_size_and_duration_limit_in_constant_memory():
    class EndlessWav(io.RawIOBase):
        header = io.BytesIO(build_wav_header(1000))

        def read(self, byte_count):
            return self.header.read(byte_count) or bytes(byte_count)

    blocks = read_stream(EndlessWav(), 0.5)
    assert any(block.time > 3700 for block in blocks)
    tracemalloc.start()
    assert any(block.time > 3800 for block in blocks)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < 1 << 20  # 100 s of samples are 6 MB


def test_invalid_streams_are_rejected(video_path, tmp_path):
    silent_video = encode_clip(tmp_path / "a.mkv", decode_clip(video_path)[0], live=True)
    for content, cause in [
        (b"", MediaErrorCause.UNSUPPORTED_FORMAT),
        (b"Dear Ada,\n" * 500, MediaErrorCause.UNSUPPORTED_FORMAT),
        (b"ffconcat version 1.0\nfile 'a.mkv'\n", MediaErrorCause.UNSUPPORTED_FORMAT),
        (silent_video.read_bytes(), MediaErrorCause.EMPTY),
        (build_wav_header(0xFFFFFFFF), MediaErrorCause.UNDECODABLE),
    ]:
        with pytest.raises(MediaError) as caught:
            list(read_stream(TrickleFile(content)))
        assert caught.value.cause is cause
