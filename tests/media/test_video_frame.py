import cv2
import numpy as np
import pytest
from media_forms import BT601, BT709, BT2020, encode_clip

from talkprint.errors import ClipError
from talkprint.media import VideoFrame, read


def round_trip_frame(tmp_path, rgb, name="one.mkv", **settings):
    return next(
        read(encode_clip(tmp_path / name, [(0, rgb)], **{"video_codec": "ffv1", **settings}))
    )


def build_flat_image(rgb):
    return np.full((32, 32, 3), rgb, np.uint8)


@pytest.mark.parametrize("pixel_format", ["yuv420p", "yuv422p10le", "yuv444p12le", "yuv411p"])
@pytest.mark.parametrize("color_space", [BT601, BT709, BT2020])
@pytest.mark.parametrize("full_range", [False, True])
def test_yuv_colors_round_trip(pixel_format, color_space, full_range, tmp_path):
    settings = {"pixel_format": pixel_format, "color_space": color_space, "full_range": full_range}
    for color in (200, 60, 80), (30, 180, 240):
        np.testing.assert_allclose(
            round_trip_frame(tmp_path, build_flat_image(color), **settings).rgb(),
            build_flat_image(color),
            atol=2,
        )
    np.testing.assert_allclose(
        round_trip_frame(tmp_path, build_flat_image(20), **settings).grey(8), 20, atol=1
    )


@pytest.mark.parametrize("pixel_format", ["bgr0", "gray", "gray16le", "gbrp10le"])
def test_non_yuv_formats_round_trip(pixel_format, tmp_path):
    np.testing.assert_allclose(
        round_trip_frame(tmp_path, build_flat_image(90), pixel_format=pixel_format).rgb(),
        90,
        atol=1,
    )


BT709_TO_BT2020 = [[0.6274, 0.3293, 0.0433], [0.0691, 0.9195, 0.0114], [0.0164, 0.0880, 0.8956]]
SDR_TRANSFER, PQ_TRANSFER, HLG_TRANSFER = 14, 16, 18


def encode_signal(light, transfer):
    """Return the BT.2100 signal, from 0 to 1, of display light (3,) where SDR white is 1."""
    if transfer == PQ_TRANSFER:
        power = (light * 203 / 10_000) ** 0.1593017578125
        return ((0.8359375 + 18.8515625 * power) / (1 + 18.6875 * power)) ** 78.84375
    if transfer == HLG_TRANSFER:
        scene = (light * 203 / 1000) ** (1 / 1.2)
        highlights = 0.17883277 * np.log(np.maximum(12 * scene, 1) - 0.28466892) + 0.55991073
        return np.where(scene <= 1 / 12, np.sqrt(3 * scene), highlights)
    return light ** (1 / 2.4)


def round_trip_bt2020(tmp_path, light, transfer):
    image = build_flat_image(np.round(255 * encode_signal(BT709_TO_BT2020 @ light, transfer)))
    color_tags = {"color_primaries": 9, "color_trc": transfer}
    return round_trip_frame(
        tmp_path, image, pixel_format="yuv420p10le", color_space=BT2020, color_tags=color_tags
    )


@pytest.mark.parametrize("transfer", [SDR_TRANSFER, PQ_TRANSFER, HLG_TRANSFER])
def test_bt2020_and_hdr_are_converted_to_bt709(transfer, tmp_path):
    for color in (190, 90, 100), (90, 60, 45), (40, 40, 40), (200, 200, 200):
        frame = round_trip_bt2020(tmp_path, (np.array(color) / 255) ** 2.4, transfer)
        np.testing.assert_allclose(frame.rgb()[0, 0], color, atol=5)
        np.testing.assert_allclose(frame.grey(8), np.dot(color, [0.299, 0.587, 0.114]), atol=8)


@pytest.mark.parametrize("transfer", [PQ_TRANSFER, HLG_TRANSFER])
def test_hdr_highlights_are_compressed_not_clipped(transfer, tmp_path):
    frames = [round_trip_bt2020(tmp_path, np.full(3, light), transfer) for light in (1, 1.5, 4)]
    white, brighter, brightest = (frame.rgb()[0, 0, 1] for frame in frames)
    assert 230 < white < brighter < brightest


@pytest.mark.parametrize("scale", [0.5, 1, 2.5, 5])
@pytest.mark.parametrize("corner", [(60, 20), (-30, -10), (170, 80), (900, -900)])
@pytest.mark.parametrize("quarter_turns", [0, 1])
def test_crop_matches_warp_affine(scale, corner, quarter_turns, tmp_path):
    x, y = np.meshgrid(np.arange(192), np.arange(96))
    rgb = np.dstack([30 + x, 30 + 2 * y, 200 - x // 2 - y // 2]).astype(np.uint8)
    settings = {"video_codec": "libx264", "rotation": -90 * quarter_turns}
    from_file = round_trip_frame(tmp_path, np.rot90(rgb, quarter_turns), "one.mp4", **settings)
    affine = np.column_stack([scale * np.array([[0.96, -0.28], [0.28, 0.96]]), corner])
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    expected = cv2.warpAffine(rgb, affine, (16, 12), None, flags, cv2.BORDER_REPLICATE)
    for frame in from_file, VideoFrame.from_array(0, rgb):
        assert np.abs(frame.crop(affine, (16, 12)) - expected.astype(int)).mean() < 3.5
        gray = cv2.cvtColor(expected, cv2.COLOR_RGB2GRAY).astype(int)
        assert np.abs(frame.crop(affine, (16, 12), grey=True) - gray).mean() < 3.5


@pytest.mark.parametrize("scale", [2.1, 3, 7, 13])
def test_downsampling_keeps_position_and_does_not_alias(scale):
    affine = np.array([[scale, 0, 33.3], [0, scale, 21]])
    ramp = np.tile(np.arange(256, dtype=np.uint8), (256, 1))
    patch = VideoFrame.from_array(0, ramp).crop(affine, (16, 16), grey=True)
    np.testing.assert_allclose(patch[5], 33.3 + scale * np.arange(16), atol=2)
    checkerboard = VideoFrame.from_array(
        0, (np.indices((256, 256)).sum(axis=0) % 2 * 254).astype(np.uint8)
    )
    np.testing.assert_allclose(checkerboard.crop(affine, (16, 16)), 127, atol=1)
    np.testing.assert_allclose(checkerboard.grey(round(256 / scale)), 127, atol=1)


def test_tiny_frame_is_sampled_at_any_scale():
    frame = VideoFrame.from_array(0, np.full((1, 3), 9, np.uint8))
    assert (frame.crop(np.array([[50.0, 0, 0], [0, 50, 0]]), (4, 4)) == 9).all()
    assert frame.grey(1).shape == (1, 1)


def test_transform_returns_rotated_view(frames):
    quarter_turn = np.array([[0, -1, 191], [1, 0, 0], [0, 0, 1]])
    view = VideoFrame.from_array(0, frames[0]).transform(quarter_turn, (96, 192))
    assert np.array_equal(view.rgb(), np.rot90(frames[0]))


def test_from_array_requires_uint8():
    with pytest.raises(ClipError, match="uint8"):
        VideoFrame.from_array(0, np.zeros((4, 4)))
