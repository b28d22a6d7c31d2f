import io

import numpy as np
import pytest
from media_forms import UnseekableFile, decode_clip, encode_clip
from PIL import Image, ImageOps

from talkprint.media import Clip, MediaError, MediaErrorCause, container, is_image, read_image

EXIF_ORIENTATION_TAG = 0x0112


def encode_image(rgb, format_name, mode="RGB", **options):
    file = io.BytesIO()
    Image.fromarray(rgb).convert(mode).save(file, format_name, quality=95, **options)
    return file


@pytest.mark.parametrize("format_name", ["JPEG", "PNG", "WEBP"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_orientation_matches_pillow(format_name, orientation, frames):
    exif = Image.Exif()
    exif[EXIF_ORIENTATION_TAG] = orientation
    file = encode_image(frames[0], format_name, exif=exif)
    expected = np.array(ImageOps.exif_transpose(Image.open(file)), int)
    assert is_image(file)
    assert np.abs(read_image(file).rgb() - expected).mean() < 2


@pytest.mark.parametrize(
    ("format_name", "mode"),
    [("JPEG", "L"), ("JPEG", "CMYK"), ("PNG", "P"), ("PNG", "RGBA"), ("WEBP", "RGBA")],
)
def test_color_modes_match_pillow(format_name, mode, frames):
    file = encode_image(frames[0][:95, :191], format_name, mode)
    expected = np.array(Image.open(file).convert("RGB"), int)
    pipe = UnseekableFile(io.BytesIO(file.getvalue()))
    assert is_image(pipe)
    assert np.abs(read_image(pipe).rgb() - expected).mean() < 2


def test_recordings_are_not_images(video_path, frames, tmp_path):
    settings = {"video_codec": "mjpeg", "pixel_format": "yuv420p", "full_range": True}
    mjpeg_path = encode_clip(tmp_path / "a.mjpeg", decode_clip(video_path)[0], **settings)
    for clip in video_path, mjpeg_path, Clip(frames=frames, frame_rate=25):
        assert not is_image(clip)
    with pytest.raises(MediaError) as caught:
        read_image(video_path)
    assert caught.value.cause is MediaErrorCause.UNSUPPORTED_FORMAT


@pytest.mark.parametrize("format_name", ["JPEG", "PNG", "WEBP"])
def test_truncated_or_oversized_image_is_rejected(format_name, frames, monkeypatch):
    content = encode_image(frames[0], format_name).getvalue()
    for length in 20, len(content) // 2:
        with pytest.raises(MediaError) as caught:
            read_image(io.BytesIO(content[:length]))
        assert caught.value.cause is MediaErrorCause.UNDECODABLE
    monkeypatch.setitem(container.DECODER_OPTIONS, "max_pixels", "10000")
    with pytest.raises(MediaError, match="8K"):
        read_image(io.BytesIO(content))
