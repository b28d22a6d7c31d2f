"""Video frames that wrap the decoder's planes. Only the requested pixels are converted."""

import math
import re
from dataclasses import dataclass, replace
from typing import Self

import av
import cv2
import numpy as np
from av.video.reformatter import ColorRange, VideoReformatter

from talkprint.media import limits
from talkprint.media.clip import is_image_array
from talkprint.media.color import YuvConverter, build_yuv_converter
from talkprint.media.errors import MediaError, MediaErrorCause

_IDENTITY = np.eye(3)
_WARP_FLAGS = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
_PLANAR_YUV_PATTERN = re.compile(r"yuv[aj]?4\d\dp(\d+le)?")
_MAX_PIXEL_ASPECT_RATIO = 4  # a larger one is a header error
_ASPECT_RATIO_TOLERANCE = 0.03


@dataclass(frozen=True, eq=False, slots=True, repr=False)
class VideoFrame:
    """An upright frame with square pixels, displayed at `time` seconds.

    Pixel centers have integer coordinates, as in OpenCV. The frame is stored as Y, U and V planes
    or as one RGB or grayscale plane, with (3, 3) affine transforms from frame to plane pixels.
    """

    time: float
    width: int
    height: int
    _planes: list[np.ndarray]
    _plane_transforms: list[np.ndarray]
    _yuv_converter: YuvConverter | None

    @classmethod
    def from_array(cls, time: float, pixels: np.ndarray) -> Self:
        """Wrap uint8 `pixels`: (height, width, 3) RGB or (height, width) grayscale.

        Raises ClipError for any other type or shape.
        """
        if not is_image_array(pixels):
            raise MediaError(
                "pixels must be uint8 of shape (height, width, 3) or (height, width), "
                f"got {pixels.dtype} of shape {pixels.shape}.",
                MediaErrorCause.INVALID_ARRAY,
            )
        height, width = pixels.shape[:2]
        return cls(time, width, height, [np.ascontiguousarray(pixels)], [_IDENTITY], None)

    def crop(self, affine: np.ndarray, size: tuple[int, int], grey: bool = False) -> np.ndarray:
        """Return a uint8 patch: (height, width, 3) RGB, or (height, width) if `grey`.

        affine: (2, 3), from patch pixel (x, y) to frame pixel. Borders are replicated.
        size: (width, height) of the patch.
        """
        transform = _IDENTITY.copy()
        transform[:2] = affine
        patch = _warp_plane(self._planes[0], self._plane_transforms[0].dot(transform), size)
        if self._yuv_converter is None:
            if grey == (patch.ndim == 2):
                return patch
            return cv2.cvtColor(patch, cv2.COLOR_RGB2GRAY if grey else cv2.COLOR_GRAY2RGB)
        if grey:
            return self._yuv_converter.convert_to_gray(patch)
        chroma_transform = self._plane_transforms[1].dot(transform)
        chroma = [_warp_plane(plane, chroma_transform, size) for plane in self._planes[1:]]
        return self._yuv_converter.convert_to_rgb([patch, *chroma])

    def transform(self, to_frame: np.ndarray, size: tuple[int, int]) -> Self:
        """Return a view of `size` (width, height), with no copy of the pixels.

        to_frame: (3, 3), affine from the view's pixels to this frame's.
        """
        transforms = [matrix @ to_frame for matrix in self._plane_transforms]
        return replace(self, width=size[0], height=size[1], _plane_transforms=transforms)

    def grey(self, width: int) -> np.ndarray:
        """Return the whole frame in grayscale, scaled to `width`: (height, width) uint8."""
        scale = self.width / width
        size = width, max(1, round(self.height / scale))
        return self.crop(build_scaling_matrix(scale, scale)[:2], size, grey=True)

    def rgb(self) -> np.ndarray:
        """Return the whole frame: (height, width, 3) uint8."""
        return self.crop(_IDENTITY[:2], (self.width, self.height))


class FrameConverter:
    """Wraps the decoded frames of one stream, whose size, format and rotation may change."""

    def __init__(self, name: str, pixel_aspect_ratio: float) -> None:
        is_plausible = 1 / _MAX_PIXEL_ASPECT_RATIO <= pixel_aspect_ratio <= _MAX_PIXEL_ASPECT_RATIO
        self._name = name
        self._pixel_aspect_ratio = pixel_aspect_ratio if is_plausible else 1.0
        self._format_key: tuple[object, ...] = ()
        self._width = self._height = 0
        self._plane_transforms: list[np.ndarray] = []
        self._yuv_converter: YuvConverter | None = None
        self._sample_type: np.dtype = np.dtype(np.uint8)
        self._reformatter = VideoReformatter()

    def convert_frame(self, frame: av.VideoFrame, time: float) -> VideoFrame:
        """Wrap `frame`, without a copy if it is planar YUV. Raises MediaError above MAX_PIXELS."""
        format_key = (
            frame.width,
            frame.height,
            frame.format.name,
            frame.rotation,
            frame.colorspace,
            frame.color_range,
            frame.color_primaries,
            frame.color_trc,
        )
        if format_key != self._format_key:
            self._format_key = format_key
            self._configure_format(frame)
        if self._yuv_converter is None:
            planes = [self._reformatter.reformat(frame, format="rgb24", threads=1).to_ndarray()]
        else:
            planes = [
                np.ndarray(
                    (plane.height, plane.width),
                    self._sample_type,
                    plane,
                    strides=(plane.line_size, self._sample_type.itemsize),
                )
                for plane in frame.planes[:3]
            ]
        return VideoFrame(
            time, self._width, self._height, planes, self._plane_transforms, self._yuv_converter
        )

    def _configure_format(self, frame: av.VideoFrame) -> None:
        limits.check_frame_size(self._name, frame.width, frame.height)
        orientation = _get_orientation(frame)
        width, height = np.abs(orientation) @ [frame.width * self._pixel_aspect_ratio, frame.height]
        # Video calls change resolution in mid-stream. A constant size keeps face coordinates valid.
        if (
            not self._width
            or abs(width / height * self._height / self._width - 1) > _ASPECT_RATIO_TOLERANCE
        ):
            self._width, self._height = max(1, round(width)), max(1, round(height))

        to_stored = np.eye(3)
        to_stored[:2, :2] = orientation.T
        to_stored[:2, 2] = np.maximum(-orientation.T, 0) @ [self._width - 1, self._height - 1]
        stored_width, stored_height = np.abs(orientation.T) @ [self._width, self._height]
        scaling = build_scaling_matrix(frame.width / stored_width, frame.height / stored_height)
        luma_transform = scaling @ to_stored

        self._plane_transforms, self._yuv_converter = [luma_transform], None
        pixel_format = frame.format
        if _PLANAR_YUV_PATTERN.fullmatch(pixel_format.name):
            bit_depth = pixel_format.components[0].bits
            self._sample_type = np.dtype(np.uint8 if bit_depth == 8 else "<u2")
            subsampling = build_scaling_matrix(
                pixel_format.chroma_width(16) / 16, pixel_format.chroma_height(16) / 16
            )
            self._plane_transforms.append(subsampling @ luma_transform)
            is_full_range = frame.color_range == ColorRange.JPEG or "yuvj" in pixel_format.name
            self._yuv_converter = build_yuv_converter(
                bit_depth, is_full_range, frame.colorspace, frame.color_primaries, frame.color_trc
            )


def build_scaling_matrix(x_scale: float, y_scale: float) -> np.ndarray:
    """Return the (3, 3) affine transform that scales an image about its top left corner."""
    return np.array([[x_scale, 0, (x_scale - 1) / 2], [0, y_scale, (y_scale - 1) / 2], [0, 0, 1]])


def _get_orientation(frame: av.VideoFrame) -> np.ndarray:
    """Return the rotation and mirroring from stored to upright pixels: (2, 2) of 0, 1 and -1."""
    display_matrix = frame.side_data.get("DISPLAYMATRIX")
    if display_matrix is None:
        return np.eye(2)
    (a, b), (c, d) = np.frombuffer(bytes(display_matrix), np.int32).reshape(3, 3)[:2, :2].tolist()
    if abs(a) + abs(d) >= abs(b) + abs(c):
        return np.diag(np.copysign(1, [a, d]))
    return np.diag(np.copysign(1, [c, b]))[:, ::-1]


def _warp_plane(plane: np.ndarray, transform: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    x_row, y_row, _ = transform.tolist()
    if max(math.hypot(x_row[0], x_row[1]), math.hypot(y_row[0], y_row[1])) > 2:
        # Bilinear sampling would alias, so first downsample the region that the patch covers.
        columns, width, x_row = _plan_downsampling(x_row, size, plane.shape[1])
        rows, height, y_row = _plan_downsampling(y_row, size, plane.shape[0])
        plane, transform = plane[rows, columns], np.array([x_row, y_row])
        while plane.shape[:2] != (height, width):  # INTER_AREA is fastest at a factor of 2
            half_size = max(width, plane.shape[1] // 2), max(height, plane.shape[0] // 2)
            plane = cv2.resize(plane, half_size, interpolation=cv2.INTER_AREA)
    return cv2.warpAffine(plane, transform[:2], size, None, _WARP_FLAGS, cv2.BORDER_REPLICATE)


def _plan_downsampling(
    transform_row: list[float], size: tuple[int, int], axis_length: int
) -> tuple[slice, int, list[float]]:
    """Plan the box filtering of one axis of a plane, given that axis's row of the transform.

    Returns the pixels that the patch covers, their count after downsampling, and the row that maps
    to the downsampled pixels. Boxes are aligned to the plane, so a moving patch does not flicker.
    """
    x_step, y_step, offset = transform_row
    factor = 2 ** round(math.log2(max(1, math.hypot(x_step, y_step))))
    factor = min(factor, 1 << (axis_length.bit_length() - 1))
    x_extent, y_extent = x_step * (size[0] - 1), y_step * (size[1] - 1)
    minimum = offset + min(x_extent, 0) + min(y_extent, 0)
    maximum = offset + max(x_extent, 0) + max(y_extent, 0)
    box_count = axis_length // factor
    start = min(max(int(minimum // factor) - 1, 0), box_count - 1)
    stop = min(max(int(maximum // factor) + 2, start + 1), box_count)
    scaled_row = [x_step / factor, y_step / factor, (offset + 0.5) / factor - 0.5 - start]
    return slice(start * factor, stop * factor), stop - start, scaled_row
