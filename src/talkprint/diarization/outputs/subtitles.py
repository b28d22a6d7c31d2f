"""SRT and WebVTT output: a cue for each turn, or a transcript's cues with their speakers."""

import html
import re
from collections.abc import Iterator
from dataclasses import replace

from talkprint.corpus.subtitles import Cue, Transcript
from talkprint.diarization.outputs.labels import assign_labels, find_speakers
from talkprint.diarization.types import Diarization, Speaker

_MARKUP = {
    "srt": re.compile(r"</?(?:[bius]|font)(?:\s[^<>]*)?>|\{\\[^{}]*\}", re.IGNORECASE),
    "vtt": re.compile(r"</?[a-zA-Z\d][^<>]*>"),
    "json": re.compile(r"(?!)"),
}
_SHARED_TAG = re.compile(r"</?[biu]>", re.IGNORECASE)
_VOICE_TAG = re.compile(r"</?v(?:[\s.][^<>]*)?>")
_SRT_CONTROL_PREFIX = re.compile(r"[<{\\]|--(?=>)")


def format_srt(result: Diarization, transcript: Transcript | None) -> str:
    blocks = []
    for number, (cue, label) in enumerate(_label_cues(result, transcript, "srt"), 1):
        text = ": ".join(filter(None, [_escape_srt(label or ""), cue.text]))
        if transcript and not cue.text:
            text = ""
        blocks.append(f"{number}\n{_format_timing(cue, ',')}\n{text}".rstrip("\n") + "\n\n")
    return "".join(blocks)


def format_vtt(result: Diarization, transcript: Transcript | None) -> str:
    blocks = [transcript.header if transcript else "WEBVTT"]
    for cue, label in _label_cues(result, transcript, "vtt"):
        text = cue.text if transcript else _escape_vtt(label or "")
        if label and text:
            text = f"<v {_escape_vtt(label)}>{_VOICE_TAG.sub('', text)}</v>"
        lines = filter(None, [cue.identifier, _format_timing(cue, "."), text])
        blocks += [*cue.preceding_blocks, "\n".join(lines)]
    blocks += transcript.trailing_blocks if transcript else ()
    return "\n\n".join(blocks) + "\n"


def attribute_cues(result: Diarization, transcript: Transcript) -> list[tuple[Cue, Speaker | None]]:
    """Return each cue, with its markup removed, and its speaker."""
    speakers = find_speakers(result, ((cue.start, cue.end) for cue in transcript.cues))
    texts = (_convert_markup(cue.text, transcript.format, "json") for cue in transcript.cues)
    cues = [Cue(cue.start, cue.end, text) for cue, text in zip(transcript.cues, texts, strict=True)]
    return list(zip(cues, speakers, strict=True))


def _label_cues(
    result: Diarization, transcript: Transcript | None, format: str
) -> Iterator[tuple[Cue, str | None]]:
    labels = assign_labels(result)
    if transcript is None:
        yield from ((Cue(turn.start, turn.end, ""), labels[turn.speaker]) for turn in result.turns)
        return
    speakers = find_speakers(result, ((cue.start, cue.end) for cue in transcript.cues))
    for cue, speaker in zip(transcript.cues, speakers, strict=True):
        if transcript.format != format:
            text = _convert_markup(cue.text, transcript.format, format)
            cue = replace(cue, text=text, settings="")
        yield cue, labels[speaker.speaker] if speaker else None


def _convert_markup(text: str, source: str, target: str) -> str:
    """Keep bold, italic and underline where `target` has them, and drop all other markup."""
    unescape = html.unescape if source == "vtt" else str
    escape = {"srt": _escape_srt, "vtt": _escape_vtt}.get(target, str)
    tags, converted = [*_MARKUP[source].findall(text), ""], ""
    for literal, tag in zip(_MARKUP[source].split(text), tags, strict=True):
        converted += escape(unescape(literal))
        if target != "json" and _SHARED_TAG.fullmatch(tag):
            converted += tag.lower()
    return "\n".join(line for line in converted.splitlines() if line.strip())


def _escape_srt(text: str) -> str:
    """SRT has no escapes, so an invisible word joiner keeps players from seeing tags or arrows."""
    return _SRT_CONTROL_PREFIX.sub("\\g<0>\N{WORD JOINER}", text)


def _escape_vtt(text: str) -> str:
    return html.escape(text, quote=False)


def _format_timing(cue: Cue, decimal_separator: str) -> str:
    def format_timestamp(time: float) -> str:
        seconds, milliseconds = divmod(round(1000 * time), 1000)
        clock = f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}"
        return f"{clock}{decimal_separator}{milliseconds:03}"

    return f"{format_timestamp(cue.start)} --> {format_timestamp(cue.end)} {cue.settings}".rstrip()
