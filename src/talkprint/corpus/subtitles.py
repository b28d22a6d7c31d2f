"""Reads transcripts: SRT, WebVTT, and the JSON of Whisper and its ports."""

import json
import math
import re
from dataclasses import dataclass, replace
from typing import Any, BinaryIO, Literal

from talkprint.corpus.text_files import PathLike, read_text
from talkprint.errors import CorpusError
from talkprint.media import get_clip_name

_TIMESTAMP = r"(?:(\d+):)?(\d{1,2}):(\d{1,2})(?:[,.](\d{1,9}))?"
_TIMING_LINE = re.compile(rf"\s*{_TIMESTAMP}\s*-->\s*{_TIMESTAMP}(?:\s+(.*))?")
_POSSIBLE_TIMING_LINE = re.compile(
    r"\s*-?\d+:\d.*(->|[\N{EN DASH}\N{EM DASH}]>|\N{RIGHTWARDS ARROW})"
)
_VTT_NON_CUE_BLOCK = re.compile(r"(NOTE|STYLE|REGION)(\s|$)")
# The key of the segment list: openai-whisper, whisper.cpp, Transformers, the OpenAI API's words.
_SEGMENT_KEYS = "segments", "transcription", "chunks", "words"


@dataclass(frozen=True)
class Cue:
    start: float
    end: float
    text: str
    """With the markup of its file's format."""
    identifier: str = ""
    settings: str = ""
    """What follows the end time on the timing line."""
    preceding_blocks: tuple[str, ...] = ()
    """WebVTT's NOTE, STYLE and REGION blocks."""


@dataclass(frozen=True)
class Transcript:
    format: Literal["srt", "vtt", "json"]
    cues: tuple[Cue, ...]
    header: str = "WEBVTT"
    trailing_blocks: tuple[str, ...] = ()
    document: Any = None
    """The parsed JSON, whose `get_segments` correspond to `cues`."""


def read_transcript(source: PathLike | BinaryIO) -> Transcript:
    """Read an SRT, WebVTT or Whisper JSON file. The content determines the format.

    Raises:
        CorpusError: with the line or segment that is invalid, or if there is no cue.
    """
    path = get_clip_name(source)
    text = read_text(source).replace("\N{ZERO WIDTH NO-BREAK SPACE}", "").rstrip("\x1a")
    if text.lstrip().startswith(("{", "[")):
        transcript = _parse_json(text, path)
    else:
        lines = [line.rstrip() for line in text.split("\n")]
        is_vtt = text.lstrip().startswith("WEBVTT")
        transcript = _parse_vtt(lines, path) if is_vtt else _parse_srt(lines, path)
    if not transcript.cues:
        raise CorpusError(
            f"{path}: the file has no cues. Pass an SRT, WebVTT or Whisper JSON file."
        )
    return transcript


def get_segments(document: Any) -> list[Any]:
    """Return the list of segments inside a Whisper JSON document, or an empty list."""
    if isinstance(document, dict):
        document = next((document[key] for key in _SEGMENT_KEYS if document.get(key)), [])
    return document if isinstance(document, list) else []


def get_segment_times(segment: Any) -> tuple[float, float] | None:
    """Return the start and end of a Whisper JSON segment or word, or None if they are invalid."""
    try:
        match segment:
            case {"start": start, "end": end}:
                times = float(start), float(end)
            case {"offsets": {"from": start_ms, "to": end_ms}}:
                times = start_ms / 1000, end_ms / 1000
            case {"timestamp": [start, end]}:  # the last chunk may have no end
                times = float(start), float(start if end is None else end)
            case _:
                return None
    except TypeError, ValueError, OverflowError:
        return None
    return times if 0 <= times[0] <= times[1] < math.inf else None


def _parse_json(text: str, path: str) -> Transcript:
    try:
        document = json.loads(text, parse_constant=lambda constant: None)  # Whisper can write NaN
    except (ValueError, RecursionError) as error:
        raise CorpusError(f"{path}: invalid JSON ({error}).") from error
    cues = []
    for index, segment in enumerate(get_segments(document)):
        times = get_segment_times(segment)
        if not times or not isinstance(words := segment.get("text", segment.get("word")), str):
            raise CorpusError(
                f"{path}, segment {index}: expected `text`, and `start` <= `end` in seconds."
            )
        cues.append(Cue(*times, words.strip()))
    return Transcript("json", tuple(cues), document=document)


def _parse_srt(lines: list[str], path: str) -> Transcript:
    """Timing lines delimit the cues, since blank lines and cue numbers are often missing."""
    timings = _find_timing_lines(lines, path)
    indices, cues = [*timings, len(lines)], []
    for (index, (start, end, settings)), stop in zip(timings.items(), indices[1:], strict=True):
        body = lines[index + 1 : stop]
        text_lines = [line for line in body if line]
        has_next_number = stop < len(lines) and text_lines and text_lines[-1].strip().isdecimal()
        # A number followed by a blank line is this cue's text, unless a blank line precedes it too.
        if has_next_number and (body[-1] or "" in body[: body.index(text_lines[-1])]):
            text_lines.pop()
        cues.append(Cue(start, end, "\n".join(text_lines), settings=settings))
    return Transcript("srt", tuple(cues))


def _parse_vtt(lines: list[str], path: str) -> Transcript:
    timings = _find_timing_lines(lines, path)
    blocks: list[list[int]] = []  # line indices
    for index, line in enumerate(lines):
        if not line:
            continue
        follows_text = bool(blocks) and blocks[-1][-1] == index - 1
        follows_identifier = len(blocks) > 1 and len(blocks[-1]) == 1 and index - 1 not in timings
        if not follows_text or (index in timings and not follows_identifier):
            blocks.append([])
        blocks[-1].append(index)
    cues: list[Cue] = []
    other_blocks: list[str] = []
    cue_lines: list[list[str]] = []
    for block in blocks[1:]:
        block_lines = [lines[index] for index in block]
        offset = next((offset for offset, index in enumerate(block) if index in timings), None)
        if offset is not None:
            start, end, settings = timings[block[offset]]
            cues.append(
                Cue(start, end, "", "".join(block_lines[:offset]), settings, (*other_blocks,))
            )
            cue_lines.append(block_lines[offset + 1 :])
            other_blocks.clear()
        elif _VTT_NON_CUE_BLOCK.match(block_lines[0]) or not cues:
            other_blocks.append("\n".join(block_lines))
        else:  # YouTube starts a cue's text with a line of whitespace
            cue_lines[-1] += block_lines
    cues = [replace(cue, text="\n".join(text)) for cue, text in zip(cues, cue_lines, strict=True)]
    header = "\n".join(lines[index] for index in blocks[0]).lstrip()
    return Transcript("vtt", tuple(cues), header, tuple(other_blocks))


def _find_timing_lines(lines: list[str], path: str) -> dict[int, tuple[float, float, str]]:
    """Return the start, end and settings of each timing line, by line index."""
    timings = {}
    for index, line in enumerate(lines):
        if match := _TIMING_LINE.fullmatch(line):
            start, end = _parse_timestamp(match.groups()[:4]), _parse_timestamp(match.groups()[4:8])
            if end < start:
                raise CorpusError(f"{path}, line {index + 1}: the cue ends before it starts.")
            timings[index] = start, end, match[9] or ""
        elif _POSSIBLE_TIMING_LINE.match(line):
            raise CorpusError(
                f"{path}, line {index + 1}: expected times such as "
                f"`00:00:01,500 --> 00:00:04,000`, got {line!r:.80}."
            )
    return timings


def _parse_timestamp(groups: tuple[str | None, ...]) -> float:
    hours, minutes, seconds, fraction = (group or "0" for group in groups)
    return 3600 * int(hours) + 60 * int(minutes) + float(f"{seconds}.{fraction}")
