"""Resource limits for one clip. `name` is the clip's name, for error messages."""

from talkprint.media.errors import MediaError, MediaErrorCause

MAX_DURATION = 3600.0  # seconds
MAX_PIXELS = 8192 * 4320  # 8K
MAX_PIPED_BYTES = 4 << 30  # of an unseekable file, which is spooled before decoding
MIN_SAMPLE_RATE = 1_000  # Hz
MAX_SAMPLE_RATE = 768_000  # Hz
MAX_CHANNELS = 64
MAX_AMPLITUDE = 2.0**15  # full scale is 1, but float samples are often on a 16-bit scale


def check_duration(name: str, seconds: float, max_duration: float = MAX_DURATION) -> None:
    """Raise MediaError if `seconds` exceeds `max_duration`."""
    if seconds > max_duration:
        raise MediaError(
            f"{name}: the duration exceeds the limit of {max_duration / 60:g} minutes. "
            "Trim the recording to the part that you need.",
            MediaErrorCause.DURATION_LIMIT,
        )


def check_frame_size(name: str, width: int, height: int) -> None:
    """Raise MediaError if a frame of this size exceeds MAX_PIXELS."""
    if width * height > MAX_PIXELS:
        raise build_frame_size_error(name, f"the frame size {width}x{height}")


def build_frame_size_error(name: str, subject: str = "the size of a frame") -> MediaError:
    return MediaError(
        f"{name}: {subject} exceeds the limit of 8K ({MAX_PIXELS} pixels). Scale it down.",
        MediaErrorCause.FRAME_SIZE_LIMIT,
    )


def check_audio_format(name: str, sample_rate: float, channel_count: int) -> None:
    """Raise MediaError if `sample_rate` or `channel_count` is outside its limits."""
    if not MIN_SAMPLE_RATE <= sample_rate <= MAX_SAMPLE_RATE:
        raise MediaError(
            f"{name}: the sample rate must be from {MIN_SAMPLE_RATE} to {MAX_SAMPLE_RATE} Hz, "
            f"got {sample_rate:g} Hz. Correct the rate or resample the audio.",
            MediaErrorCause.INVALID_RATE,
        )
    if channel_count > MAX_CHANNELS:
        raise MediaError(
            f"{name}: the audio has {channel_count} channels and the limit is {MAX_CHANNELS}. "
            "Downmix it; an array must have the shape (samples, channels).",
            MediaErrorCause.CHANNEL_LIMIT,
        )
