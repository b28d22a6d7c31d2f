import io
import math
import os
import pickle
import select
import socket
import struct
from contextlib import suppress

import numpy as np
import pytest
from media.oversized_files import LONG_FILE_WRITERS, write_growing_video
from media_forms import FORMS, decode_clip, encode_clip

from talkprint.errors import ClipError
from talkprint.media import (
    Clip,
    Excerpt,
    MediaError,
    MediaErrorCause,
    compute_digest,
    container,
    get_clip_name,
    limits,
    read,
    reading,
    write_image,
)


def get_error_cause(clip, **options):
    with pytest.raises(MediaError) as caught:
        list(read(clip, **options))
    assert str(caught.value).startswith(f"{get_clip_name(clip)}: ")
    return caught.value.cause


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", MediaErrorCause.EMPTY),
        (b"x", MediaErrorCause.UNSUPPORTED_FORMAT),
        (b"Dear Ada,\n" * 500, MediaErrorCause.UNSUPPORTED_FORMAT),
        (np.random.default_rng(0).bytes(50_000), MediaErrorCause.UNSUPPORTED_FORMAT),
    ],
    ids=["empty", "one byte", "text", "noise"],
)
def test_non_media_file_is_rejected(content, cause, tmp_path):
    path = tmp_path / "clip.mp4"
    path.write_bytes(content)
    assert get_error_cause(path) is cause


@pytest.mark.parametrize("suffix", [".png", ".jpg"])
def test_read_rejects_photograph(suffix, frames, tmp_path):
    write_image(tmp_path / f"photo{suffix}", frames[0])
    assert get_error_cause(tmp_path / f"photo{suffix}") is MediaErrorCause.UNSUPPORTED_FORMAT


def test_non_files_are_rejected(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    closed = io.BytesIO(b"abc")
    closed.close()
    for clip, cause in [
        (tmp_path / "missing.mp4", MediaErrorCause.NOT_FOUND),
        (tmp_path, MediaErrorCause.NOT_A_FILE),
        (tmp_path / "pipe", MediaErrorCause.NOT_A_FILE),
        ("nul\0.mp4", MediaErrorCause.UNREADABLE),
        (closed, MediaErrorCause.UNREADABLE),
        (io.StringIO("text"), MediaErrorCause.NOT_A_FILE),
        (np.zeros(9), MediaErrorCause.NOT_A_FILE),
    ]:
        assert get_error_cause(clip) is cause
        with pytest.raises(MediaError) as caught:
            compute_digest(clip)
        assert caught.value.cause is cause


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("index-last.mp4", {}),
        ("clip.mkv", {}),
        ("clip.avi", {}),
        ("clip.flv", {}),
        ("clip.wav", {"audio_codec": "pcm_s16le"}),
        ("clip.flac", {"audio_codec": "flac"}),
        ("clip.mp3", {"audio_codec": "libmp3lame"}),
    ],
)
def test_truncated_file_is_rejected(name, settings, video_path, tmp_path):
    decoded_frames, samples = decode_clip(video_path)
    path = encode_clip(tmp_path / name, () if settings else decoded_frames, samples, **settings)
    assert list(read(path))
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    assert get_error_cause(path) is MediaErrorCause.TRUNCATED


def test_truncated_faststart_mp4_is_rejected(video_path, tmp_path):
    path = encode_clip(
        tmp_path / "a.mp4", *decode_clip(video_path), options={"movflags": "faststart"}
    )
    assert (
        get_error_cause(io.BytesIO(path.read_bytes()[: path.stat().st_size // 2]))
        is MediaErrorCause.TRUNCATED
    )


def test_truncated_webm_without_duration_is_read(video_path, tmp_path):
    content = FORMS["webm with no duration"](video_path, tmp_path).read_bytes()
    assert 10 < len(decode_clip(io.BytesIO(content[: len(content) // 2]))[0]) < 75


@pytest.mark.parametrize("form", ["rotated 90", "webm with no duration", "avi", "mpeg-1", "flv"])
def test_random_corruption_is_skipped_or_rejected(form, video_path, tmp_path):
    content = np.fromfile(FORMS[form](video_path, tmp_path), np.uint8)
    rng, readable_count = np.random.default_rng(0), 0
    for _ in range(6):
        corrupted = content.copy()
        corrupted[rng.integers(len(content), size=30)] = rng.integers(256, size=30)
        with suppress(ClipError):
            decoded_frames, samples = decode_clip(io.BytesIO(corrupted.tobytes()))
            assert np.isfinite(samples).all()
            assert (np.diff([time for time, _ in decoded_frames]) > 0).all()
            readable_count += 1
    assert readable_count


def generate_playlists(target):
    yield "a.m3u8", f"#EXTM3U\n#EXT-X-TARGETDURATION:3\n#EXTINF:3,\n{target}\n#EXT-X-ENDLIST\n"
    yield "a.ffconcat", f"ffconcat version 1.0\nfile '{target}'\n"
    yield "a.mp4", f"ffconcat version 1.0\nfile '{target}'\n"


def test_no_other_file_is_opened(video_path, frames, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    encode_clip(tmp_path / "other.ts", *decode_clip(video_path))
    for name, text in generate_playlists("other.ts"):
        (tmp_path / name).write_text(text)
        assert get_error_cause(name) is MediaErrorCause.UNSUPPORTED_FORMAT
    for index in range(3):
        write_image(f"{index}.png", frames[index])
    for name in "%d.png", "concat:other.ts|other.ts", "file:other.ts":
        assert get_error_cause(name) is MediaErrorCause.NOT_FOUND


def test_mov_data_reference_is_not_followed(video_path, tmp_path, monkeypatch):
    def build_atom(kind, body):
        return struct.pack(">I4s", 8 + len(body), kind) + body

    def add_data_reference(content):
        """Return the atoms without media data, referring to a file in the same directory."""
        result = b""
        while content:
            size, kind = struct.unpack(">I4s", content[:8])
            body, content = content[8:size], content[size:]
            if kind in (b"moov", b"trak", b"mdia", b"minf", b"dinf"):
                body = add_data_reference(body)
            elif kind == b"dref":
                alias = bytes(130) + struct.pack(">hh", 1, 1) + bytes(16)
                alias += struct.pack(">hh10shh", 2, 10, b"/other.mp4", -1, 0)
                body = struct.pack(">II", 0, 1) + build_atom(b"alis", bytes(4) + alias)
            result += b"" if kind == b"mdat" else build_atom(kind, body)
        return result

    monkeypatch.chdir(tmp_path)
    (tmp_path / "other.mp4").write_bytes(video_path.read_bytes())
    (tmp_path / "reference.mov").write_bytes(add_data_reference(video_path.read_bytes()))
    assert get_error_cause(tmp_path / "reference.mov") in (
        MediaErrorCause.TRUNCATED,
        MediaErrorCause.UNDECODABLE,
    )


def test_no_url_is_opened(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as server:
        url = f"http://127.0.0.1:{server.getsockname()[1]}/other.ts"
        assert get_error_cause(url) is MediaErrorCause.NOT_FOUND
        for name, text in generate_playlists(url):
            (tmp_path / name).write_text(text)
            assert get_error_cause(tmp_path / name) is MediaErrorCause.UNSUPPORTED_FORMAT
        assert not select.select([server], [], [], 0)[0]


@pytest.mark.parametrize("live", [False, True], ids=["declared", "undeclared"])
@pytest.mark.parametrize("kind", ["audio", "video"])
def test_duration_limit_is_enforced(live, kind, video_path, tmp_path):
    def delay_packet(packet):
        if packet.dts * packet.time_base >= 2:
            shift = round(7200 / packet.time_base)
            packet.pts, packet.dts = packet.pts + shift, packet.dts + shift
        return packet

    decoded_frames, samples = decode_clip(video_path)
    content = {"samples": samples} if kind == "audio" else {"frames": decoded_frames}
    path = encode_clip(tmp_path / "long.mkv", **content, live=live, filter_packet=delay_packet)
    assert get_error_cause(path) is MediaErrorCause.DURATION_LIMIT
    assert list(read(Excerpt(path, 0, 1)))
    assert any(item.time > limits.MAX_DURATION for item in read(path, max_duration=math.inf))


def read_until_error(clip, cause, **options):
    """Return the times of the blocks and frames before the error."""
    times = []
    with pytest.raises(MediaError) as caught:
        times.extend(item.time for item in read(clip, **options))
    assert caught.value.cause is cause
    return times


@pytest.mark.parametrize("form", LONG_FILE_WRITERS)
def test_prescan_rejects_long_file_despite_header(form, video_path, tmp_path):
    path = LONG_FILE_WRITERS[form](video_path, tmp_path, 130)
    times = read_until_error(path, MediaErrorCause.DURATION_LIMIT, max_duration=120)
    assert max(times, default=0) < 1


@pytest.mark.parametrize("form", [form for form in LONG_FILE_WRITERS if "WAV" not in form])
def test_prescan_accepts_file_just_within_limit(form, video_path, tmp_path, monkeypatch):
    def read_times(**options):
        return [item.time for item in read(path, **options)]

    path = LONG_FILE_WRITERS[form](video_path, tmp_path, 45)
    with monkeypatch.context() as patch:
        patch.setattr(reading, "prescan_container", lambda *arguments: None)
        expected = read_times()
    assert read_times(max_duration=max(expected) + 0.5) == expected


def test_short_clip_is_not_prescanned(video_path, tmp_path, monkeypatch):
    monkeypatch.setattr(reading, "prescan_container", None)  # any call now fails
    assert list(read(FORMS["webm with no duration"](video_path, tmp_path)))


@pytest.mark.parametrize("seconds", [1, 60])
@pytest.mark.parametrize(
    ("name", "codec"), [("a.ts", "libx264"), ("a.webm", "libvpx"), ("a.mkv", "mpeg2video")]
)
def test_frame_growing_past_limit_is_rejected(name, codec, seconds, tmp_path, monkeypatch):
    path = write_growing_video(tmp_path / name, codec, seconds, (320, 240))
    assert list(read(path))
    monkeypatch.setattr(limits, "MAX_PIXELS", 20_000)
    monkeypatch.setitem(container.DECODER_OPTIONS, "max_pixels", "20000")
    assert max(read_until_error(path, MediaErrorCause.FRAME_SIZE_LIMIT)) < 2


def test_frame_above_8k_is_rejected():
    content = b"YUV4MPEG2 W10000 H10000 F25:1 C420\nFRAME\n" + bytes(999)
    assert get_error_cause(io.BytesIO(content)) is MediaErrorCause.FRAME_SIZE_LIMIT


def test_frame_size_limit_ignores_false_header(video_path, tmp_path, monkeypatch):
    path = encode_clip(
        tmp_path / "false-header.ivf", decode_clip(video_path)[0], video_codec="libvpx"
    )
    content = bytearray(path.read_bytes())
    content[12:16] = struct.pack("<HH", 16, 16)
    assert list(read(io.BytesIO(content)))
    monkeypatch.setitem(container.DECODER_OPTIONS, "max_pixels", "10000")
    assert get_error_cause(io.BytesIO(content)) is MediaErrorCause.FRAME_SIZE_LIMIT


@pytest.mark.parametrize(
    ("arrays", "cause"),
    [
        ({}, MediaErrorCause.EMPTY),
        ({"audio": np.zeros(9)}, MediaErrorCause.INVALID_RATE),
        ({"audio": np.zeros(9), "sample_rate": 16}, MediaErrorCause.INVALID_RATE),
        ({"audio": np.zeros(0), "sample_rate": 8000}, MediaErrorCause.INVALID_ARRAY),
        ({"audio": np.zeros((2, 900)), "sample_rate": 8000}, MediaErrorCause.CHANNEL_LIMIT),
        ({"audio": np.zeros(9, np.int64), "sample_rate": 8000}, MediaErrorCause.INVALID_ARRAY),
        ({"audio": [0.0, np.nan], "sample_rate": 8000}, MediaErrorCause.INVALID_ARRAY),
        ({"audio": [[0.0], [0.0, 1.0]], "sample_rate": 8000}, MediaErrorCause.INVALID_ARRAY),
        ({"frames": np.zeros((2, 4, 4), np.uint8)}, MediaErrorCause.INVALID_RATE),
        (
            {"frames": np.zeros((2, 4, 4), np.uint8), "frame_rate": np.nan},
            MediaErrorCause.INVALID_RATE,
        ),
        (
            {"frames": np.zeros((2, 4, 4), np.uint8), "frame_rate": 1e-4},
            MediaErrorCause.DURATION_LIMIT,
        ),
        ({"frames": np.zeros((2, 4, 4, 3)), "frame_rate": 25}, MediaErrorCause.INVALID_ARRAY),
        (
            {"frames": np.zeros((2, 3, 4, 4), np.uint8), "frame_rate": 25},
            MediaErrorCause.INVALID_ARRAY,
        ),
    ],
)
def test_invalid_arrays_are_rejected(arrays, cause):
    with pytest.raises(MediaError, match=r"^door: ") as caught:
        Clip(**arrays, name="door")
    assert pickle.loads(pickle.dumps(caught.value)).cause is cause  # as a worker returns it
