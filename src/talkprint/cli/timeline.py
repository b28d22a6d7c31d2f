"""A diarization result as a timeline in the terminal."""

from collections.abc import Sequence

import numpy as np
from rich.console import Console
from rich.table import Table
from rich.text import Text

from talkprint.cli.output import sanitize_text
from talkprint.diarization.outputs import assign_labels
from talkprint.diarization.outputs.timeline import assign_colors, format_time, select_ticks
from talkprint.diarization.types import Diarization, SpeakerTurn

BLOCK_GLYPHS, ASCII_GLYPHS = "·░▒█", ".-=#"
COVERAGE_THRESHOLDS = 1e-9, 1 / 3, 2 / 3  # of a column's duration, for each glyph after the first
MAX_LABEL_COLUMNS, TALK_TIME_COLUMNS, MIN_TRACK_COLUMNS, COLUMNS_PER_TICK = 24, 15, 10, 10


def print_timeline(result: Diarization, console: Console | None = None) -> None:
    """Print a row for each speaker: their label, turns, talk time and share of all talk time."""
    console = console or Console()
    speaker_count = len(result.speakers)
    speakers = f"{speaker_count or 'no'} speaker{'' if speaker_count == 1 else 's'}"
    heading = Text(sanitize_text(result.clip), "bold")
    console.print(heading + Text(f"  {format_time(result.duration)}, {speakers}"), soft_wrap=True)
    if not result.turns:
        return
    labels, colors = assign_labels(result), assign_colors([result])
    label_texts = {key: Text(sanitize_text(label), colors[label]) for key, label in labels.items()}
    longest_label = max(text.cell_len for text in label_texts.values())
    label_width = min(longest_label, MAX_LABEL_COLUMNS, console.width // 3)
    track_width = max(MIN_TRACK_COLUMNS, console.width - label_width - TALK_TIME_COLUMNS)
    glyphs = ASCII_GLYPHS if console.options.ascii_only else BLOCK_GLYPHS
    talk_seconds = sum(speaker.seconds for speaker in result.speakers)
    table = Table.grid(padding=(0, 1))
    table.add_column(max_width=label_width, overflow="fold")
    table.add_column(no_wrap=True)
    table.add_column(justify="right", no_wrap=True)
    table.add_column(justify="right", no_wrap=True)
    for speaker in result.speakers:
        turns = [turn for turn in result.turns if turn.speaker == speaker.speaker]
        coverage = compute_coverage(turns, result.duration, track_width)
        color = colors[labels[speaker.speaker]]
        levels = np.digitize(coverage, COVERAGE_THRESHOLDS)
        track = Text.assemble(*((glyphs[level], color if level else "dim") for level in levels))
        totals = format_time(speaker.seconds), f"{speaker.seconds / talk_seconds:.0%}"
        table.add_row(label_texts[speaker.speaker], track, *totals)
    table.add_row("", Text(_format_axis(result.duration, track_width), "dim"))
    console.print(table)


def compute_coverage(turns: Sequence[SpeakerTurn], duration: float, count: int) -> np.ndarray:
    """Return (count,): the fraction of each equal part of `duration` that `turns` cover."""
    starts, ends = np.array([(turn.start, turn.end) for turn in turns]).reshape(-1, 2).T
    edges = np.linspace(0, duration, count + 1)[:, None]
    return np.diff((edges.clip(starts, ends) - starts).sum(axis=1)) * count / duration


def _format_axis(duration: float, width: int) -> str:
    axis = ""
    for tick in select_ticks(duration, width // COLUMNS_PER_TICK):
        extended_axis = axis.ljust(int(tick / duration * width)) + f"|{format_time(tick)}"
        axis = extended_axis if len(extended_axis) <= width else axis
    return axis
