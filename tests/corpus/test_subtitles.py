import io
import json

import pytest

from talkprint import CorpusError
from talkprint.corpus.subtitles import read_transcript

EXPECTED = [(1.0, 2.5, "Héllo"), (3.0, 4.0, "1984"), (61.25, 62.0, "Bye")]
SRT = (
    "1\n00:00:01,000 --> 00:00:02,500\nHéllo\n\n"
    "2\n00:00:03,000 --> 00:00:04,000\n1984\n\n"
    "3\n00:01:01,250 --> 00:01:02,000\nBye\n"
)
VTT = "WEBVTT\n\n" + SRT.replace(",", ".")
UNNUMBERED_SRT = SRT.replace("1\n00", "00").replace("2\n00", "00").replace("3\n00", "00")
SEGMENTS = [{"start": start, "end": end, "text": f" {text}"} for start, end, text in EXPECTED]
VARIANTS = {
    "srt": SRT,
    "srt-crlf-bom": "\ufeff" + SRT.replace("\n", "\r\n"),
    "srt-no-blank-lines": SRT.replace("\n\n", "\n"),
    "srt-double-spaced": SRT.replace("\n", "\n\n"),
    "srt-no-numbers": UNNUMBERED_SRT,
    "srt-short-times": SRT.replace(",500", ".5").replace(",000", "").replace("00:00:0", "0:0:"),
    "srt-trailing-spaces": SRT.replace("\n", " \n").replace(" --> ", "-->"),
    "vtt": VTT,
    "vtt-no-hours": VTT.replace("\n00:", "\n").replace("> 00:", "> "),
    "vtt-no-blank-lines": "WEBVTT\n" + UNNUMBERED_SRT.replace("\n\n", "\n"),
    "vtt-youtube": VTT.replace("00\n", "00 align:start\n \n").replace("TT", "TT\nKind: captions"),
    "vtt-notes": VTT.replace("\n2\n", "\nNOTE a\ncomment\n\nsecond cue\n") + "\nNOTE end\n",
    "whisper": json.dumps({"text": "", "segments": SEGMENTS, "language": "en"}),
    "segment-list": json.dumps(SEGMENTS, indent=2),
    "whisper-cpp": json.dumps(
        {
            "transcription": [
                {"offsets": {"from": 1000 * start, "to": 1000 * end}, "text": text}
                for start, end, text in EXPECTED
            ]
        }
    ),
    "transformers": json.dumps(
        {"chunks": [{"timestamp": [start, end], "text": text} for start, end, text in EXPECTED]}
    ),
    "words": json.dumps(
        {"words": [{"word": text, "start": start, "end": end} for start, end, text in EXPECTED]}
    ),
}


def read_cues(content):
    return [(cue.start, cue.end, cue.text) for cue in read_transcript(io.BytesIO(content)).cues]


@pytest.mark.parametrize("name", VARIANTS)
def test_variants_give_equal_cues(name):
    assert read_cues(VARIANTS[name].encode()) == EXPECTED


def test_last_chunk_may_have_no_end():
    assert read_cues(b'{"chunks": [{"timestamp": [2, null], "text": "a"}]}') == [(2, 2, "a")]


@pytest.mark.parametrize(
    ("content", "location"),
    [
        (SRT.replace("03,000 -->", "03,000 ->").encode(), "line 6"),
        (SRT.replace("00:00:03,000", "00:00:03:00").encode(), "line 6"),
        (SRT.replace("00:00:04,000", "00:00:02,000").encode(), "line 6"),
        (SRT.encode("cp1252"), "UTF-8"),
        (SRT.encode("utf-16"), "UTF-8"),
        (b'{"segments": [{"start": 0, "end": 1, "text": ""}, {"start": "x"}]}', "segment 1"),
        (b'{"segments": [', "JSON"),
        (b'{"text": "no times"}', "no cues"),
        (b"", "no cues"),
    ],
)
def test_invalid_transcript_reports_location(content, location):
    with pytest.raises(CorpusError, match=location):
        read_cues(content)
