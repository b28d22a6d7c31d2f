"""Cuts one speaker's turns out of a recording, to enroll them."""

import math
import os
from collections.abc import Sequence
from itertools import pairwise
from pathlib import PurePath
from typing import BinaryIO

import numpy as np

from talkprint.core.types import Segment
from talkprint.corpus.rttm import LabeledSegment, read_rttm
from talkprint.diarization import Diarization
from talkprint.diarization.outputs.labels import replace_whitespace
from talkprint.errors import ClipError, CorpusError
from talkprint.media import SAMPLE_RATE, Clip, ClipLike, Excerpt, Sound, get_clip_name, read
from talkprint.recognition import RecognitionPipeline
from talkprint.recognition.inspection import inspect_clip

BOUNDARY_MARGIN_SECONDS = 0.25  # next to another speaker's turn, since boundaries are imprecise
MIN_EXCERPT_SECONDS, MAX_EXCERPT_SECONDS = 0.5, 12.0
MIN_VIDEO_EXCERPT_SECONDS = 2.0
MAX_TOTAL_SECONDS = 60.0
SPEAKING_FACE_CHECKS = "movement", "synchrony"

type Recording = str | os.PathLike[str] | BinaryIO
type TurnSource = Diarization | str | os.PathLike[str] | BinaryIO


def cut_speaker_clips(
    pipeline: RecognitionPipeline,
    recordings: Sequence[Recording],
    source: TurnSource,
    speaker: str,
) -> list[ClipLike]:
    """Return enrollment clips of `speaker`, a label in `source`.

    Raises:
        CorpusError: `source` is invalid, or lacks one of the `recordings` or `speaker`.
        ClipError: A recording cannot be read, or `speaker` never speaks alone in it.
    """
    if isinstance(source, Diarization):
        turns = [
            LabeledSegment(turn.start, turn.end, speaker if turn.name == speaker else turn.speaker)
            for turn in source.turns
        ]
        turns_by_id = {replace_whitespace(PurePath(source.clip).stem): turns}
    else:
        turns_by_id = read_rttm(source)
    clips = []
    for recording in recordings:
        name = get_clip_name(recording)
        if len(recordings) == len(turns_by_id) == 1:  # some tools write a constant ID
            (turns,) = turns_by_id.values()
        else:
            turns = _select_recording(turns_by_id, name)
        if speaker not in (labels := sorted({turn.label for turn in turns})):
            raise CorpusError(f"{name}: speaker must be one of {labels}, got {speaker!r}.")
        clips += _cut_recording(pipeline, recording, select_excerpts(turns, speaker), speaker)
    return clips


def select_excerpts(turns: Sequence[LabeledSegment], speaker: str) -> list[Segment]:
    """Return the longest spans in which only `speaker` speaks, up to MAX_TOTAL_SECONDS."""
    events = sorted(
        (time + sign * margin, -sign, is_target)
        for turn in turns
        for is_target in [turn.label == speaker]
        for margin in [0 if is_target else BOUNDARY_MARGIN_SECONDS]
        for time, sign in ((turn.start, -1), (turn.end, 1))
    )
    spans: list[Segment] = []
    active_counts, previous_time = {True: 0, False: 0}, 0.0
    for time, step, is_target in events:
        if active_counts[True] and not active_counts[False] and time > previous_time:
            start = spans.pop().start if spans and spans[-1].end == previous_time else previous_time
            spans.append(Segment(start, time))
        active_counts[is_target] += step
        previous_time = time
    pieces = [
        Segment(round(start, 3), round(end, 3))
        for span in spans
        for start, end in pairwise(
            np.linspace(
                span.start, span.end, math.ceil(span.duration / MAX_EXCERPT_SECONDS) + 1
            ).tolist()
        )
    ]
    selected, total_seconds = [], 0.0
    for piece in sorted(pieces, key=lambda piece: -piece.duration):
        if piece.duration >= MIN_EXCERPT_SECONDS and total_seconds < MAX_TOTAL_SECONDS:
            selected.append(piece)
            total_seconds += piece.duration
    return sorted(selected)


def _cut_recording(
    pipeline: RecognitionPipeline, recording: Recording, segments: list[Segment], speaker: str
) -> list[ClipLike]:
    """An excerpt keeps its video only if the face is speaking, because it could be a listener's.

    The audio of the other excerpts is concatenated.
    """
    name = get_clip_name(recording)
    if not segments:
        raise ClipError(
            f"{name}: {speaker} never speaks alone for {MIN_EXCERPT_SECONDS:g} s. "
            "Choose another speaker or recording."
        )
    clips: list[ClipLike] = []
    blocks: list[np.ndarray] = []
    for segment in segments:
        excerpt = Excerpt(recording, segment.start, segment.end)  # type: ignore[arg-type]
        if segment.duration >= MIN_VIDEO_EXCERPT_SECONDS and _has_speaking_face(pipeline, excerpt):
            clips.append(excerpt)
        else:
            blocks += [
                item.samples for item in read(excerpt, video=False) if isinstance(item, Sound)
            ]
    sample_count = sum(map(len, blocks))
    if sample_count >= MIN_VIDEO_EXCERPT_SECONDS * SAMPLE_RATE or (sample_count and not clips):
        count = math.ceil(sample_count / SAMPLE_RATE / MAX_EXCERPT_SECONDS)
        clips += [
            Clip(audio=audio, sample_rate=SAMPLE_RATE, name=f"{name}[{speaker}, audio {number}]")
            for number, audio in enumerate(np.array_split(np.concatenate(blocks), count), 1)
        ]
    if not clips:
        raise ClipError(f"{name}: it has no audio in the turns of {speaker}. Check the recording.")
    return clips


def _has_speaking_face(pipeline: RecognitionPipeline, excerpt: Excerpt) -> bool:
    features = pipeline.extract_clip(excerpt)
    if features.failures:
        return False
    checks = inspect_clip(pipeline, features, None).checks  # type: ignore[arg-type]
    return all(checks[name].outcome == "pass" for name in SPEAKING_FACE_CHECKS)


def _select_recording(
    recordings: dict[str, list[LabeledSegment]], name: str
) -> list[LabeledSegment]:
    """Match the IDs that `diarize` writes: a path's last parts, or its stem."""
    path = PurePath(replace_whitespace(name))
    candidates = [*("_".join(path.parts[index:]) for index in range(len(path.parts))), path.stem]
    if key := next((candidate for candidate in candidates if candidate in recordings), None):
        return recordings[key]
    raise CorpusError(
        f"{name}: the RTTM has no recording ID {path.stem!r}, only {', '.join(recordings):.200}. "
        "Pass the RTTM of this recording."
    )
