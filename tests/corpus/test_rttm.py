import io

import pytest

from talkprint import CorpusError
from talkprint.core.types import Segment
from talkprint.corpus.rttm import read_rttm, read_uem

RTTM = (
    "SPEAKER a 1 4.000 1.500 <NA> <NA> Zoë <NA> <NA>\n"
    "SPEAKER a 1 0.500 2.000 <NA> <NA> 007 <NA> <NA>\n"
    "SPEAKER b 1 1 2 <NA> <NA> NA <NA> <NA>\n"
)
EXPECTED = {"a": [(0.5, 2.5, "007"), (4.0, 5.5, "Zoë")], "b": [(1.0, 3.0, "NA")]}


@pytest.mark.parametrize(
    "content",
    [
        RTTM.encode(),
        RTTM.replace("\n", "\r\n").encode("utf-8-sig"),
        RTTM.replace("\n", "\r").encode(),
        RTTM.replace(" ", "\t").rstrip().encode(),
        RTTM.replace(" <NA> <NA>\n", " 0.9\n\n").encode(),
        RTTM.replace(" <NA> <NA>\n", "\n").encode(),
        f";; comment\nSPKR-INFO a 1 <NA> <NA> <NA> unknown 007 <NA> <NA>\n{RTTM}".encode(),
        f"{RTTM}SPEAKER a 1 9 0 <NA> <NA> 007 <NA> <NA>\n".encode(),
        2 * RTTM.encode("utf-8-sig"),
    ],
)
def test_rttm_variants_give_equal_turns(content):
    assert read_rttm(io.BytesIO(content)) == EXPECTED


@pytest.mark.parametrize(
    "line",
    [
        "SPEAKER a 1 0,5 2 <NA> <NA> x <NA> <NA>",
        "SPEAKER a 1 1 -2 <NA> <NA> x <NA> <NA>",
        "SPEAKER a 1 nan 2 <NA> <NA> x <NA> <NA>",
        "SPEAKER a 1 1 2 <NA> <NA> Ada Lovelace <NA> <NA>",
        "SPEAKER a 1 1 2 <NA> <NA> Ada Lovelace <NA>",
        "SPEAKER take 2 1 1 2 <NA> <NA> x <NA>",
        "SPEAKER a 1 1 2 <NA> <NA>",
        "a 1 0.0 30.0",
    ],
)
def test_invalid_rttm_record_reports_line_number(line):
    with pytest.raises(CorpusError, match="line 4"):
        read_rttm(io.BytesIO(f"{RTTM}{line}\n".encode()))


def test_directory_includes_recording_without_speech(tmp_path):
    (tmp_path / "all.RTTM").write_text(RTTM)
    (tmp_path / "silence.rttm").touch()
    (tmp_path / "._all.rttm").write_bytes(b"\x00\x05\x16\x07\xff")
    assert read_rttm(tmp_path) == EXPECTED | {"silence": []}


def test_uem_regions():
    assert read_uem(io.BytesIO(b"a 1 0 5.5\na 1 7 9\n")) == {"a": [Segment(0, 5.5), Segment(7, 9)]}
    for line in b"a 1 5 4", b"a 0 5":
        with pytest.raises(CorpusError, match="line 1"):
            read_uem(io.BytesIO(line))
