"""Diarization results as RTTM, SRT, WebVTT, CSV, JSON and HTML."""

from collections.abc import Sequence
from typing import Literal, get_args

from talkprint.corpus.subtitles import Transcript
from talkprint.diarization.outputs.labels import assign_labels, create_recording_ids
from talkprint.diarization.outputs.subtitles import format_srt, format_vtt
from talkprint.diarization.outputs.tables import format_csv, format_json, format_rttm
from talkprint.diarization.outputs.timeline import format_html
from talkprint.diarization.types import Diarization
from talkprint.errors import TalkprintError

__all__ = [
    "OUTPUT_FORMATS",
    "SINGLE_RECORDING_FORMATS",
    "OutputFormat",
    "assign_labels",
    "create_recording_ids",
    "format_diarization",
]

OutputFormat = Literal["rttm", "srt", "vtt", "csv", "json", "html"]
OUTPUT_FORMATS: tuple[OutputFormat, ...] = get_args(OutputFormat)
SINGLE_RECORDING_FORMATS = "srt", "vtt"


def format_diarization(
    results: Diarization | Sequence[Diarization],
    format: OutputFormat,
    *,
    transcript: Transcript | None = None,
    recording_ids: Sequence[str] | None = None,
) -> str:
    """Return the content of a file, to be written as UTF-8.

    Args:
        results: One recording, or several unless `format` is "srt" or "vtt".
        transcript: Cues of the one recording, to attribute to its speakers. RTTM ignores it.
        recording_ids: RTTM's IDs. By default, `create_recording_ids` of the clips.

    Raises:
        TalkprintError: if `format` is unknown or cannot hold this many recordings.
    """
    results = [results] if isinstance(results, Diarization) else results
    if format not in OUTPUT_FORMATS:
        raise TalkprintError(f"format must be one of {', '.join(OUTPUT_FORMATS)}, got {format!r}.")
    if len(results) != 1 and (transcript or format in SINGLE_RECORDING_FORMATS):
        raise TalkprintError(f"Subtitles are for one recording, got {len(results)}.")
    match format:
        case "rttm":
            clips = [result.clip for result in results]
            text = format_rttm(results, recording_ids or create_recording_ids(clips))
        case "srt":
            text = format_srt(results[0], transcript)
        case "vtt":
            text = format_vtt(results[0], transcript)
        case "csv":
            text = format_csv(results, transcript)
        case "json":
            text = format_json(results, transcript)
        case "html":
            text = format_html(results, transcript)
    return text.encode(errors="replace").decode()  # a file name may contain surrogates
