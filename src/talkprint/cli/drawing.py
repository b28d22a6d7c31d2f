"""Draws tracked lip contours on a clip's video frames."""

from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np

from talkprint.core.types import FailureCause, Modality
from talkprint.errors import ClipError, TalkprintError
from talkprint.features import Stream, extract_features
from talkprint.media import ClipLike, Sound, VideoFrame, read, write_image, write_video

COLUMN_COUNT, ROW_COUNT, TILE_PIXELS = 6, 3, 200
VIDEO_FRAME_RATE, MAX_VIDEO_WIDTH = 25, 960
OUTER_LIP_COLOR, INNER_LIP_COLOR = (60, 255, 120), (255, 230, 60)
OUTER_POINT_COUNT = 12
LIP_CORNER_INDICES = [0, 6]
SUBPIXEL_BITS = 4


def draw_lips(clip: ClipLike, path: Path) -> None:
    """Write a contact sheet of mouths (.png, .jpg) or the annotated video (.mp4) to `path`.

    Raises:
        TalkprintError: if `path` has another suffix.
        ClipError: if no lips were tracked.
    """
    if path.suffix.lower() not in (".png", ".jpg", ".jpeg", ".mp4"):
        raise TalkprintError(f"--output must end in .png, .jpg or .mp4, got {path}.")
    features = extract_features(clip)
    if "lip_contour" not in features.streams:
        cause = features.failures.get(Modality.VIDEO, FailureCause.NO_VIDEO_STREAM)
        raise ClipError(f"{features.name}: {cause.message}, so there are no lips to draw.")
    contours = features.streams["lip_contour"]
    if path.suffix.lower() == ".mp4":
        blocks = [block.samples for block in read(clip, video=False) if isinstance(block, Sound)]
        audio = np.concatenate(blocks) if blocks else None
        write_video(path, _render_video(clip, contours), VIDEO_FRAME_RATE, audio)
    else:
        write_image(path, _render_contact_sheet(clip, contours))


def _render_contact_sheet(clip: ClipLike, contours: Stream) -> np.ndarray:
    """Return an RGB grid of mouth crops at uniformly spaced times."""
    tile_count, tile_size = COLUMN_COUNT * ROW_COUNT, (TILE_PIXELS, TILE_PIXELS)
    selected = contours[np.linspace(0, len(contours) - 1, tile_count).astype(int)]
    scale = 2 * float(np.median(np.ptp(contours.values[..., 0], axis=1))) / TILE_PIXELS
    tiles = np.zeros((tile_count, *tile_size, 3), np.uint8)
    for frame in _read_frames(clip):
        for index in np.flatnonzero(selected.times == frame.time):
            tile, points = tiles[index], selected.values[index]
            origin = points[LIP_CORNER_INDICES].mean(axis=0) - scale * TILE_PIXELS / 2
            tile[:] = frame.crop(np.column_stack([scale * np.eye(2), origin]), tile_size)
            _draw_contours(tile, (points - origin) / scale)
            tile[-24:, :64] //= 3  # a dark background for the timestamp
            label, position = f"{frame.time:.2f} s", (6, TILE_PIXELS - 8)
            cv2.putText(tile, label, position, 0, 0.45, (255, 255, 255), 1, cv2.LINE_AA)
    return np.vstack([np.hstack(list(row)) for row in np.split(tiles, ROW_COUNT)])


def _render_video(clip: ClipLike, contours: Stream) -> Iterator[np.ndarray]:
    """Yield RGB frames resampled to VIDEO_FRAME_RATE, which keeps the audio synchronized."""
    frame_count, size = 0, None
    for frame in _read_frames(clip):
        scale = max(1, frame.width / MAX_VIDEO_WIDTH)
        size = size or (round(frame.width / scale), round(frame.height / scale))
        image = frame.crop(scale * np.eye(2, 3), size)
        for points in contours.values[contours.times == frame.time]:
            _draw_contours(image, points / scale)
        while frame_count <= frame.time * VIDEO_FRAME_RATE + 0.5:
            frame_count += 1
            yield image


def _read_frames(clip: ClipLike) -> Iterator[VideoFrame]:
    return (frame for frame in read(clip, audio=False) if isinstance(frame, VideoFrame))


def _draw_contours(image: np.ndarray, points: np.ndarray) -> None:
    outer, inner = np.split(
        np.rint(points * 2**SUBPIXEL_BITS).astype(np.int32), [OUTER_POINT_COUNT]
    )
    for contour, color in ((outer, OUTER_LIP_COLOR), (inner, INNER_LIP_COLOR)):
        cv2.polylines(image, [contour], True, color, 1, cv2.LINE_AA, shift=SUBPIXEL_BITS)
