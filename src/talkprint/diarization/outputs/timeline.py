"""The self-contained HTML timeline, and the time axis that it shares with the terminal's."""

from base64 import b64encode
from collections.abc import Sequence

import cv2
import numpy as np

from talkprint.corpus.subtitles import Transcript
from talkprint.diarization.outputs.labels import assign_labels
from talkprint.diarization.outputs.tables import serialize_diarization
from talkprint.diarization.types import Diarization

# Distinguishable on light and dark backgrounds.
SPEAKER_COLORS = (
    *("#4477aa", "#ee6677", "#228833", "#ccbb44", "#66ccee"),
    *("#aa3377", "#44aa99", "#ee7733", "#999933", "#8877dd"),
)
TICK_INTERVALS_SECONDS = 1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 14400
MAX_HTML_TICK_COUNT = 8


def format_time(seconds: float, decimals: int = 0) -> str:
    """Return M:SS, or H:MM:SS from one hour."""
    minutes, seconds = divmod(round(seconds, decimals), 60)
    hours, minutes = divmod(int(minutes), 60)
    prefix = f"{hours}:{minutes:02}" if hours else str(minutes)
    return f"{prefix}:{seconds:0{decimals + 3 if decimals else 2}.{decimals}f}"


def select_ticks(duration: float, max_count: int) -> range:
    """Return at most `max_count` round times before `duration`, in seconds."""
    intervals = (
        interval for interval in TICK_INTERVALS_SECONDS if duration <= interval * max_count
    )
    return range(0, int(np.ceil(duration)), next(intervals, 86400))


def assign_colors(results: Sequence[Diarization]) -> dict[str, str]:
    """Map each label of `assign_labels` to a color, which is the same in every recording."""
    labels = dict.fromkeys(
        label_by_speaker[speaker.speaker]
        for result in results
        for label_by_speaker in [assign_labels(result)]
        for speaker in result.speakers
    )
    return {
        label: SPEAKER_COLORS[index % len(SPEAKER_COLORS)] for index, label in enumerate(labels)
    }


def format_html(results: Sequence[Diarization], transcript: Transcript | None) -> str:
    """Return a page with no scripts and no external resources."""
    from jinja2 import Environment, PackageLoader, StrictUndefined

    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"time": format_time, "data_url": _encode_thumbnail}
    recordings = [
        {
            "result": result,
            "labels": assign_labels(result),
            "ticks": select_ticks(result.duration, MAX_HTML_TICK_COUNT),
            "rows": serialize_diarization(result, transcript)["cues" if transcript else "turns"],
        }
        for result in results
    ]
    return environment.get_template("timeline.html").render(
        recordings=recordings, colors=assign_colors(results), has_transcript=bool(transcript)
    )


def _encode_thumbnail(image: np.ndarray) -> str:
    jpeg = cv2.imencode(".jpg", cv2.cvtColor(image, cv2.COLOR_RGB2BGR))[1]
    return f"data:image/jpeg;base64,{b64encode(jpeg.tobytes()).decode()}"
