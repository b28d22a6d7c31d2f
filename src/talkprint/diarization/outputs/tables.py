"""RTTM, CSV and JSON output."""

import csv
import io
import json
from collections.abc import Sequence
from copy import deepcopy
from typing import Any

from talkprint.core.text import escape_csv_formula
from talkprint.corpus.subtitles import Transcript, get_segment_times, get_segments
from talkprint.diarization.outputs.labels import assign_labels, find_speakers, replace_whitespace
from talkprint.diarization.outputs.subtitles import attribute_cues
from talkprint.diarization.types import Diarization, Speaker

CSV_COLUMNS = "clip", "start", "end", "speaker", "name"


def format_rttm(results: Sequence[Diarization], recording_ids: Sequence[str]) -> str:
    lines = []
    for result, recording_id in zip(results, recording_ids, strict=True):
        labels = assign_labels(result, replace_whitespace)
        for turn in result.turns:
            start, end = round(turn.start, 3), round(turn.end, 3)
            times, label = f"{start:.3f} {end - start:.3f}", labels[turn.speaker]
            lines.append(f"SPEAKER {recording_id} 1 {times} <NA> <NA> {label} <NA> <NA>\n")
    return "".join(lines)


def format_csv(results: Sequence[Diarization], transcript: Transcript | None) -> str:
    """Return a row for each turn or, with a `transcript`, for each cue."""
    columns = [*CSV_COLUMNS, "text"] if transcript else CSV_COLUMNS
    writer = csv.writer(output := io.StringIO())
    writer.writerow(columns)
    for result in results:
        for item in serialize_diarization(result, transcript)["cues" if transcript else "turns"]:
            row = {"clip": result.clip} | item
            writer.writerow(escape_csv_formula(row[column]) for column in columns)
    return output.getvalue()


def format_json(results: Sequence[Diarization], transcript: Transcript | None) -> str:
    """Return one object per line or, with a Whisper `transcript`, its document with speakers."""
    if transcript and transcript.format == "json":
        documents = [_annotate_document(results[0], transcript.document)]
    else:
        documents = [serialize_diarization(result, transcript) for result in results]
    return "".join(f"{json.dumps(document, ensure_ascii=False)}\n" for document in documents)


def serialize_diarization(result: Diarization, transcript: Transcript | None) -> dict[str, Any]:
    """Return `result.as_dict()`, with `cues` if there is a `transcript`."""
    if transcript is None:
        return result.as_dict()
    cues = [
        {"start": cue.start, "end": cue.end, **_serialize_speaker(speaker), "text": cue.text}
        for cue, speaker in attribute_cues(result, transcript)
    ]
    return result.as_dict() | {"cues": cues}


def _annotate_document(result: Diarization, document: Any) -> Any:
    """Return a copy with `speaker` and `name` in each segment and in each timed word."""
    document = deepcopy(document)
    segments = get_segments(document)
    words = [word for segment in segments for word in get_segments(segment)]
    timed_items = [(item, span) for item in segments + words if (span := get_segment_times(item))]
    speakers = find_speakers(result, (span for _, span in timed_items))
    for (item, _), speaker in zip(timed_items, speakers, strict=True):
        item.update(_serialize_speaker(speaker))
    return document


def _serialize_speaker(speaker: Speaker | None) -> dict[str, str | None]:
    label, name = (speaker.speaker, speaker.name) if speaker else (None, None)
    return {"speaker": label, "name": name}
