import csv
import html
import io
import json
import re
from base64 import b64decode
from dataclasses import replace
from html.parser import HTMLParser

import av
import cv2
import numpy as np
import pytest
from rich.console import Console

from talkprint import TalkprintError
from talkprint.cli.timeline import compute_coverage, print_timeline
from talkprint.corpus.rttm import read_rttm
from talkprint.corpus.subtitles import read_transcript
from talkprint.diarization.outputs import assign_labels, create_recording_ids, format_diarization
from talkprint.diarization.outputs.timeline import format_time
from talkprint.diarization.types import Diarization, Speaker, SpeakerTurn

MARKUP_NAME = r"=<b>Zoë</b> & {\an8} --> [red]1"
SPANS = {"speaker_1": [(0.0, 2.0), (3659.9996, 3661.0)], "speaker_2": [(1.5, 4.25)]}
VTT = """WEBVTT - title

STYLE
::cue { color: red }

intro
00:00.000 --> 00:01.800 align:start
<v Old><i>One</i> &amp; <c.loud>two</c>

NOTE a comment

00:01.600 --> 00:04.000
Three
four

00:04.500 --> 00:05.000
Late

00:20.000 --> 00:21.000
[music]
"""


def create_result(*names, clip="my talk.mp4"):
    speakers, turns = [], []
    for (label, spans), name in zip(SPANS.items(), [*names, None, None], strict=False):
        speakers.append(Speaker(label, sum(end - start for start, end in spans), name))
        turns += [SpeakerTurn(start, end, label, name) for start, end in spans]
    turns.sort(key=lambda turn: turn.start)
    return Diarization(clip, 3700.0, tuple(speakers), tuple(turns))


def parse_transcript(text):
    return read_transcript(io.BytesIO(text.encode()))


def decode_with_ffmpeg(text, format):
    """Return the ASS text of each cue, in which FFmpeg has converted markup to override codes."""
    with av.open(io.BytesIO(text.encode()), format=format) as container:
        packets = [packet for packet in container.demux() if packet.size]
        return [packet.decode()[0].ass.decode().split(",", 8)[8] for packet in packets]


def test_rttm_has_names_without_spaces_and_round_trips():
    text = format_diarization(create_result("Ada L"), "rttm")
    assert text.splitlines()[1] == "SPEAKER my_talk 1 1.500 2.750 <NA> <NA> speaker_2 <NA> <NA>"
    expected = [(0, 2, "Ada_L"), (1.5, 4.25, "speaker_2"), (3660, 3661, "Ada_L")]
    assert read_rttm(io.BytesIO(text.encode())) == {"my_talk": expected}


def test_different_people_get_different_labels():
    assert len(set(assign_labels(create_result("speaker_2")).values())) == 2
    assert set(assign_labels(create_result("ada", "ada")).values()) == {"ada"}
    lines = format_diarization(create_result("a b", "a_b"), "rttm").splitlines()
    assert len({line.split()[7] for line in lines}) == 2


def test_recording_ids_are_distinct():
    clips = "2020/a/talk.mp4", "2020/b/talk.mp4", "2020/b/Talk.wav", "x/my call.wav", "my_call.wav"
    expected = ["a_talk.mp4", "b_talk.mp4", "b_Talk.wav", "my_call", "my_call_2"]
    assert create_recording_ids(clips) == expected


def test_srt_and_vtt_have_a_cue_per_turn():
    result = create_result("ada")
    assert format_diarization(result, "srt").endswith("3\n01:01:00,000 --> 01:01:01,000\nada\n\n")
    assert format_diarization(result, "vtt").startswith(
        "WEBVTT\n\n00:00:00.000 --> 00:00:02.000\n<v ada>ada</v>\n\n"
    )


@pytest.mark.parametrize("name", [MARKUP_NAME, "007"])
def test_ffmpeg_reads_names_as_literal_text(name):
    srt = decode_with_ffmpeg(format_diarization(create_result(name), "srt"), "srt")
    assert [text.replace("\N{WORD JOINER}", "") for text in srt] == [name, "speaker_2", name]
    vtt = format_diarization(create_result(name), "vtt")
    assert len(decode_with_ffmpeg(vtt, "webvtt")) == vtt.count("-->") == 3
    voice, text = re.search(r"<v ([^<>]*)>([^<>]*)</v>", vtt).groups()
    assert html.unescape(voice) == html.unescape(text) == name


def test_csv_escapes_formulas_and_quotes():
    results = [create_result(MARKUP_NAME, 'a,"b"'), create_result(clip="@x.wav")]
    rows = list(csv.reader(io.StringIO(format_diarization(results, "csv"))))
    assert rows[:3] == [
        ["clip", "start", "end", "speaker", "name"],
        ["my talk.mp4", "0.0", "2.0", "speaker_1", f"'{MARKUP_NAME}"],
        ["my talk.mp4", "1.5", "4.25", "speaker_2", 'a,"b"'],
    ]
    assert (len(rows), rows[4][0], rows[4][4]) == (7, "'@x.wav", "")


def test_vtt_transcript_keeps_its_structure_and_gets_voice_tags():
    text = format_diarization(create_result("ada"), "vtt", transcript=parse_transcript(VTT))
    expected = (
        re.sub(r"(\d\d:\d\d\.)", r"00:\1", VTT)
        .replace("<v Old>", "<v ada>")
        .replace("</c>", "</c></v>")
        .replace("Three\nfour", "<v speaker_2>Three\nfour</v>")
        .replace("Late", "<v speaker_2>Late</v>")
    )
    assert text == expected


def test_transcript_markup_is_converted_between_formats():
    result = create_result("ada")
    srt = format_diarization(result, "srt", transcript=parse_transcript(VTT))
    texts = ["ada: <i>One</i> & two", "speaker_2: Three\nfour", "speaker_2: Late", "[music]"]
    assert [cue.text for cue in parse_transcript(srt).cues] == texts
    srt = '1\n00:00:00,000 --> 00:00:01,000\n{\\an8}<font color="red">1 < 2</font> <B>&</B>\n'
    vtt = format_diarization(result, "vtt", transcript=parse_transcript(srt))
    assert vtt.endswith("<v ada>1 &lt; 2 <b>&amp;</b></v>\n")


def test_whisper_document_gets_speakers_on_segments_and_words():
    words = [{"word": "a", "start": 0.0, "end": 1.0}, {"word": "b", "start": 3, "end": 4}]
    segment = {"id": 0, "start": 0, "end": 4, "text": " a b 3", "words": [*words, {"word": "3"}]}
    transcript = parse_transcript(json.dumps({"language": "en", "segments": [segment]}))
    document = json.loads(format_diarization(create_result("ada"), "json", transcript=transcript))
    first, second = {"speaker": "speaker_1", "name": "ada"}, {"speaker": "speaker_2", "name": None}
    expected = segment | second | {"words": [words[0] | first, words[1] | second, {"word": "3"}]}
    assert document == {"language": "en", "segments": [expected]}


def test_html_is_self_contained_and_escapes_text():
    result = create_result(MARKUP_NAME, clip='"><script>\udcff.mp4')
    thumbnail = np.full((112, 112, 3), (200, 0, 0), np.uint8)
    speakers = replace(result.speakers[0], thumbnail=thumbnail), result.speakers[1]
    page = format_diarization(replace(result, speakers=speakers), "html")
    elements, texts, parser = [], [], HTMLParser()
    parser.handle_starttag = lambda tag, attributes: elements.append((tag, dict(attributes)))
    parser.handle_data = texts.append
    parser.feed(page.encode().decode())
    assert MARKUP_NAME in texts
    assert not {"script", "b", "link", "a"} & {tag for tag, _ in elements}
    (source,) = (attributes["src"] for _, attributes in elements if "src" in attributes)
    jpeg = np.frombuffer(b64decode(source.removeprefix("data:image/jpeg;base64,")), np.uint8)
    assert cv2.imdecode(jpeg, cv2.IMREAD_COLOR_RGB)[0, 0] == pytest.approx([200, 0, 0], abs=3)
    offsets = [float(attributes["x"][:-1]) for tag, attributes in elements if tag == "rect"]
    assert offsets == pytest.approx([0, 3660 / 37, 1.5 / 37], abs=1e-3)
    assert any("0:03 · 52 %" in text for text in texts)


@pytest.mark.parametrize("format", ["rttm", "srt", "vtt", "csv", "json", "html"])
def test_recording_without_speech_names_nobody(format):
    result = Diarization("silence.wav", 0.0, (), ())
    for transcript in None, parse_transcript(VTT):
        assert "speaker_" not in format_diarization(result, format, transcript=transcript)


def test_subtitles_require_one_recording():
    with pytest.raises(TalkprintError, match="got 2"):
        format_diarization([create_result()] * 2, "srt")


def test_format_time_carries_rounding():
    assert [format_time(time) for time in (5.4, 59.6, 3599.7)] == ["0:05", "1:00", "1:00:00"]
    assert [format_time(time, 1) for time in (5.44, 59.96)] == ["0:05.4", "1:00.0"]


def test_coverage_is_fraction_of_each_column():
    turns = [SpeakerTurn(1, 4, "a"), SpeakerTurn(7.5, 8, "a")]
    assert compute_coverage(turns, 8, 4) == pytest.approx([0.5, 1, 0, 0.25])


@pytest.mark.parametrize(("encoding", "width"), [("utf-8", 120), ("ascii", 40)])
def test_terminal_timeline_fits_console_and_shows_short_turns(encoding, width):
    file = io.TextIOWrapper(io.BytesIO(), encoding)
    print_timeline(create_result("[red]ada"), Console(file=file, width=width))
    file.seek(0)
    _, first, second, axis = lines = file.read().splitlines()
    assert max(map(len, lines)) <= width
    assert re.fullmatch(r"\[red\]ada +[░-][·.]+[░-]+[·.]* 0:03 52%", first)
    assert re.fullmatch(r"speaker_2 [░-][·.]+ 0:03 48%", second)
    assert axis.index("|0:00") == len("speaker_2 ")
