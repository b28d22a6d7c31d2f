import wave

import numpy as np
import pytest

from talkprint.corpus import Entry, read_corpus
from talkprint.errors import ClipError, CorpusError
from talkprint.media import Excerpt, FeatureArrays, compute_digest, get_clip_name, read

MANIFEST = 'path,speaker,session,text\na/1.mp4,007,1,"one, two"\nb/2.mp4,NA,2,\n'
MANIFEST_VARIANTS = {
    "clean": MANIFEST,
    "byte-order mark and CRLF": "\ufeff" + MANIFEST.replace("\n", "\r\n"),
    "CR": MANIFEST.replace("\n", "\r"),
    "semicolons": "sep=;\npath;speaker;session;text\na/1.mp4;007;1;one, two\nb/2.mp4;NA;2;",
    "tabs": "path\tspeaker\tsession\ttext\na/1.mp4\t007\t1\tone, two\nb/2.mp4\tNA\t2\t\n",
    "spaces": 'Path , SPEAKER , Session ,text \n a/1.mp4 , 007 ,1, "one, two" \nb/2.mp4,NA ,2\n',
    "title": "The path of each clip in our corpus,,,\n,,,\n" + MANIFEST + ",,,\n\n",
    "backslashes": MANIFEST.replace("/", "\\"),
    "two joined": MANIFEST.replace("b/2", "path,speaker,session,text\nb/2"),
    "a cell of two lines": MANIFEST.replace(", two", ",\ntwo"),
    "more columns": ',text,speaker,age,session,path\n,"one, two",007,3,1,a/1.mp4\n,,NA,,2,b/2.mp4',
}


def write_files(directory, files):
    for name, text in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_bytes(text.encode() if isinstance(text, str) else text)
    return directory


def get_labels(entries):
    return [(entry.id, entry.speaker, entry.session) for entry in entries]


@pytest.mark.parametrize("variant", MANIFEST_VARIANTS)
def test_manifest_variants_give_same_entries(tmp_path, variant):
    entries = read_corpus(write_files(tmp_path, {"manifest.csv": MANIFEST_VARIANTS[variant]}))
    assert [(e.clip, e.speaker, e.session, e.text) for e in entries] == [
        (tmp_path / "a/1.mp4", "007", "1", "one, two"),
        (tmp_path / "b/2.mp4", "NA", "2", None),
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "empty"),
        ("path,speaker\n", "no clips"),
        ("a.mp4,ada\n", "line 1: 'a.mp4,ada'.*path,speaker"),
        ("path,name\na.mp4,ada\n", "line 1: .*named speaker"),
        ("path,speaker,Speaker\na,b,c\n", "two columns are named 'speaker'"),
        ("path,speaker\n\na.mp4,\n", "line 3: 'a.mp4,' has no speaker"),
        ("path,speaker\na.mp4,Lovelace, Ada\n", "line 2: 'Ada'.*quotes"),
        ('path,speaker\na.mp4,"ada\nb.mp4,"bob"\n', "line 2: .*not closed"),
        ('path,speaker\na.mp4,"ada', "line 2: .*not closed"),
        ("path,speaker\na.mp4,Zoë\n".encode("cp1252"), "UTF-8"),
    ],
)
def test_malformed_manifest_is_rejected(tmp_path, text, message):
    with pytest.raises(CorpusError, match=f"manifest.csv.*{message}"):
        read_corpus(write_files(tmp_path, {"manifest.csv": text}))


def test_manifest_accepts_absolute_paths_without_speakers(tmp_path):
    clip = tmp_path / "else where" / "a.mp4"
    write_files(tmp_path, {"lists/a.csv": f"path\n{clip}\n"})
    entries = read_corpus(tmp_path / "lists/a.csv", need_speakers=False)
    assert entries == [Entry(clip=clip, id=str(clip))]


def test_directories_name_speakers_and_sessions(tmp_path):
    ignored_files = ["LICENSE", "a/._1.mp4", "a/Thumbs.db", "a/1.txt", ".git/x", "__MACOSX/a/1.mp4"]
    write_files(tmp_path, dict.fromkeys(["b/v1/2.m4a", "a/1.MP4", *ignored_files], ""))
    (tmp_path / "a/loop").symlink_to(tmp_path)
    assert get_labels(read_corpus(tmp_path)) == [("a/1.MP4", "a", None), ("b/v1/2.m4a", "b", "v1")]


def test_flat_directory_has_no_speakers(tmp_path):
    write_files(tmp_path, {"1.mp4": ""})
    assert get_labels(read_corpus(tmp_path, need_speakers=False)) == [("1.mp4", None, None)]
    with pytest.raises(CorpusError, match="has no speaker"):
        read_corpus(tmp_path)
    with pytest.raises(CorpusError, match="No such file"):
        read_corpus(tmp_path / "absent")


KALDI_FILES = {
    "wav.scp": "r1 sound/my take.wav\n",
    "segments": "u2 r1 1.5 -1\nu1 r1 0 1.5\n",
    "utt2spk": "u1 007\nu2\tNA\n",
    "text": "u1 one two\nu2\n",
}


def test_read_kaldi_directory(tmp_path):
    write_files(tmp_path, {"sound/my take.wav": ""})
    second, first = read_corpus(write_files(tmp_path / "data/train", KALDI_FILES))
    clip = Excerpt(tmp_path / "sound/my take.wav", 0, 1.5)
    assert first == Entry(clip=clip, id="u1", speaker="007", text="one two")
    assert (second.speaker, second.text, second.clip.start) == ("NA", None, 1.5)


@pytest.mark.parametrize(
    ("file", "text", "message"),
    [
        ("wav.scp", "r1 touch ran |\n", "line 1: .*never run"),
        ("wav.scp", "r1 a.wav\nr1 b.wav\n", "line 2: 'r1' is listed twice"),
        ("wav.scp", "r1 all.ark:120\n", "not a file"),
        ("segments", "u1 r9 0 1\n", "'r9' is not in wav.scp"),
        ("segments", "u1 r1 2 1\n", "start=2.0 and end=1.0"),
        ("segments", "u1 r1 0,5 1\n", "not a segment"),
        ("segments", "u1 r1 0 1 left\n", "not a segment"),
        ("utt2spk", "u1 ada\n", "'u2' has no speaker"),
    ],
)
def test_malformed_kaldi_directory_is_rejected(tmp_path, monkeypatch, file, text, message):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(CorpusError, match=f"{file}.*{message}"):
        read_corpus(write_files(tmp_path, KALDI_FILES | {file: text}))
    assert not (tmp_path / "ran").exists()


def test_read_directory_of_feature_archives(tmp_path):
    mouth = np.ones((2, 4, 4))
    np.savez(tmp_path / "ada.npz", A1_mfcc=np.eye(3), A1_mouth=mouth, B2_lips=[[1]], video_rate=30)
    first, second = read_corpus(tmp_path)
    assert (first.speaker, first.text, first.session) == ("ada", "A", "1")
    assert get_clip_name(second.clip) == f"{tmp_path / 'ada.npz'}[B2]"
    arrays = first.clip.load()
    assert (arrays["audio_rate"], arrays["video_rate"]) == (50, 30)
    assert (arrays["mouth"] == 255).all()

    np.savez(tmp_path / "one.npz", mfcc=np.eye(3), mouth=mouth, video_rate=30)
    [single] = read_corpus(write_files(tmp_path, {"manifest.csv": "path,speaker\none.npz,ada\n"}))
    assert compute_digest(single.clip) == compute_digest(first.clip) != compute_digest(second.clip)


@pytest.mark.parametrize(
    "arrays",
    [
        {"other": [[1]]},
        {"mfcc": [[np.nan]]},
        {"mfcc": [1, 2]},
        {"mfcc": np.zeros((0, 3))},
        {"mfcc": np.array([[None]])},
        {"lips": [["a"]]},
        {"mouth": np.full((1, 2, 2), 300)},
        {"mfcc": [[1]], "audio_rate": 0},
    ],
)
def test_invalid_feature_arrays_are_rejected(tmp_path, arrays):
    np.savez(tmp_path / "a.npz", **arrays)
    with pytest.raises(ClipError, match=r"a\.npz"):
        FeatureArrays(tmp_path / "a.npz").load()


def test_corrupt_archive_raises_clip_error_on_load(tmp_path):
    [entry] = read_corpus(write_files(tmp_path, {"ada.npz": "not arrays"}))
    with pytest.raises(ClipError, match="cannot be read"):
        entry.clip.load()


def test_read_real_corpora(data_directory):
    letters = read_corpus(data_directory / "avletters")
    assert (len(letters), len({e.text for e in letters})) == (780, 26)
    assert letters[0].clip.load()["mouth"].shape[1:] == (24, 32)
    assert sum(e.session != "1" for e in read_corpus(data_directory / "deepfake-timit")) == 88
    assert len(read_corpus(data_directory / "noise", need_speakers=False)) == 30


def test_kaldi_segment_selects_its_channel(tmp_path):
    tones = 8000 * np.sin(2 * np.pi * np.outer(np.arange(16000) / 16000, [300, 900]))
    with wave.open(str(tmp_path / "call.wav"), "wb") as file:
        file.setparams((2, 2, 16000, 0, "NONE", ""))
        file.writeframes(tones.astype("<i2").tobytes())
    files = {"wav.scp": "r call.wav\n", "segments": "a r 0 1 0\nb r 0 1 B\nc r 0 1 2\n"}
    left, right, missing = (
        e.clip for e in read_corpus(write_files(tmp_path, files), need_speakers=False)
    )
    for clip, expected in zip((left, right), tones.T / 2**15, strict=True):
        samples = np.concatenate([chunk.samples for chunk in read(clip)])
        assert samples == pytest.approx(expected, abs=1e-4)
    assert compute_digest(left) != compute_digest(right)
    with pytest.raises(ClipError, match="channel must be from 0 to 1, got 2"):
        list(read(missing))
