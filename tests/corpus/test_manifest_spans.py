import numpy as np
import pytest

from talkprint.corpus import read_corpus
from talkprint.errors import CorpusError
from talkprint.media import SAMPLE_RATE, Excerpt, read, write_video


@pytest.fixture
def read_manifest(tmp_path):
    def write_and_read(text):
        (tmp_path / "manifest.csv").write_text(text)
        return read_corpus(tmp_path)

    return write_and_read


def test_spans_select_different_audio_of_one_file(read_manifest, tmp_path):
    times = np.arange(SAMPLE_RATE) / SAMPLE_RATE
    audio = 0.3 * np.sin(2 * np.pi * np.outer([300, 900, 1500], times)).ravel().astype(np.float32)
    write_video(tmp_path / "a.mp4", np.zeros((75, 32, 32, 3), np.uint8), 25, audio)
    entries = read_manifest("path,speaker,start,end\na.mp4,x,,1\na.mp4,y,1,2\na.mp4,z,2,\n")
    assert [entry.id for entry in entries] == ["a.mp4[0-1]", "a.mp4[1-2]", "a.mp4[2-]"]
    for entry, expected_hz in zip(entries, [300, 900, 1500], strict=True):
        samples = np.concatenate([chunk.samples for chunk in read(entry.clip, video=False)])
        assert len(samples) == pytest.approx(SAMPLE_RATE, rel=0.1)
        assert np.abs(np.fft.rfft(samples, SAMPLE_RATE)).argmax() == expected_hz


@pytest.mark.parametrize("span", [",", "0,", "0:00:00,-1"])
def test_empty_span_is_the_whole_file(read_manifest, tmp_path, span):
    [entry] = read_manifest(f"path,speaker,start,end\na.mp4,ada,{span}\n")
    assert (entry.clip, entry.id) == (tmp_path / "a.mp4", "a.mp4")


@pytest.mark.parametrize(
    ("delimiter", "start", "end", "expected"),
    [
        (",", "1.5", "75.25", (1.5, 75.25)),
        (",", ".5", "7.5E+01", (0.5, 75)),
        (",", "1.5 s", "75sec", (1.5, 75)),
        (",", "1:01.5", "60:15", (61.5, 3615)),
        (",", "1:00:01.5", "01:01:15", (3601.5, 3675)),
        (",", "12:00:05 AM", "12:01:15 AM", (5, 75)),
        (",", '"00:00:01,500"', '"75,25"', (1.5, 75.25)),
        (",", "1.500", "2.250", (1.5, 2.25)),
        (",", '"1,200.5"', "1300", (1200.5, 1300)),
        (";", "1,500", "2,250", (1.5, 2.25)),
        (";", "1.500", "2.250", (1.5, 2.25)),
        (";", "1.200,5", "1300", (1200.5, 1300)),
        (";", "1\xa0200,5", "\uff11\uff13\uff10\uff10", (1200.5, 1300)),
        ("\t", "0,5", "2,250", (0.5, 2.25)),
    ],
)
def test_parse_time_formats(read_manifest, tmp_path, delimiter, start, end, expected):
    rows = ("path", "speaker", "Start (s)", "END"), ("a.mp4", "ada", start, end)
    [entry] = read_manifest("\n".join(map(delimiter.join, rows)))
    assert entry.clip == Excerpt(tmp_path / "a.mp4", *expected)


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("a.mp4,ada,soon,2", "start 'soon' is not a time"),
        ("a.mp4,ada,-3,2", "start '-3' is not a time"),
        ("a.mp4,ada,1,nan", "end 'nan' is not a time"),
        ("a.mp4,ada,1,0:75", "end '0:75' is not a time"),
        ("a.mp4,ada,1,1.2.3", "end '1.2.3' is not a time"),
        ("a.mp4,ada,1,00:00:02:12", "end '00:00:02:12' is not a time"),
        ('a.mp4,ada,1,"1,200"', "end '1,200' is ambiguous"),
        ('a.mp4,ada,"0,5",1.200', "end '1.200' is ambiguous"),
        ("a.mp4,ada,1,5,2,5", "'2' has no column"),
        ("a.mp4,ada,2,2", "end must be after start"),
        ("a.mp4,ada,,0", "end must be after start"),
        ("a.npz,ada,1,2", "'a.npz' holds precomputed features"),
    ],
)
def test_invalid_span_is_rejected_with_its_line_number(read_manifest, row, message):
    with pytest.raises(CorpusError, match=f"line 4: {message}"):
        read_manifest(f"path,speaker,start,end\nb.mp4,ben,0,1\n\n{row}\n")


@pytest.mark.parametrize(
    "columns",
    ["begin,end", "start,stop", "start_time,end_time", "strat,end", "start,edn", "StartMs,EndMs",
     "from,to", "offset,duration", "start,duration", "t_start,t_end"],
)  # fmt: skip
def test_misnamed_span_column_is_rejected(read_manifest, columns):
    with pytest.raises(CorpusError, match="line 1: the column"):
        read_manifest(f"path,speaker,{columns}\na.mp4,ada,1,2\n")


def test_unrelated_columns_are_ignored(read_manifest, tmp_path):
    header = "path,speaker,duration,gender,start_date,from,state,other_offset,min"
    [entry] = read_manifest(f"{header}\na.mp4,ada,3.5,1,2020,Leeds,TX,4,2\n")
    assert entry.clip == tmp_path / "a.mp4"
