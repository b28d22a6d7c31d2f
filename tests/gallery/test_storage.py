import sqlite3
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest
from conftest import ENROLLED_NAMES, SENTENCES

from talkprint import ClipError, Entry, Gallery, GalleryError
from talkprint.core.background import save_background
from talkprint.core.results import EnrollmentCause
from talkprint.recognition.systems import load_background


def run_sql(path, statement):
    with closing(sqlite3.connect(path)) as connection, connection:
        return connection.execute(statement).fetchall()


def test_gallery_file_mode_is_private(tmp_path, synthesize_clip):
    Gallery(tmp_path / "g.db").enroll("ada", synthesize_clip(0, 0))
    assert (tmp_path / "g.db").stat().st_mode & 0o777 == 0o600
    assert [path.name for path in tmp_path.iterdir()] == ["g.db"]


def test_second_enrollment_appends_and_deduplicates(enrolled_gallery, synthesize_clip):
    result = enrolled_gallery.enroll(
        "ada", [synthesize_clip(0, 0), synthesize_clip(0, 4), synthesize_clip(0, 4)]
    )
    assert (result.added, result.clips) == (1, 4)
    assert enrolled_gallery.enroll("ada", synthesize_clip(0, 4)).added == 0


def test_another_handle_sees_a_change_at_once(enrolled_gallery, synthesize_clip):
    assert enrolled_gallery.identify(synthesize_clip(0, 3)).name == "ada"
    Gallery(enrolled_gallery.path).remove("ada")
    assert "ada" not in [
        candidate.name for candidate in enrolled_gallery.identify(synthesize_clip(0, 3)).ranking
    ]


def test_removal_leaves_no_trace(enrolled_gallery, synthesize_clip, tmp_path):
    removed_blobs = run_sql(enrolled_gallery.path, "SELECT features FROM clips WHERE person = 4")
    removed_blobs += run_sql(enrolled_gallery.path, "SELECT reference FROM models WHERE person = 4")
    templates = run_sql(enrolled_gallery.path, "SELECT vector FROM sketches WHERE person = 4")
    assert templates
    removed_blobs += templates
    enrolled_gallery.remove(ENROLLED_NAMES[3])
    remaining = enrolled_gallery.path.read_bytes()
    assert ENROLLED_NAMES[3].encode() not in remaining
    baseline = Gallery(tmp_path / "baseline.db")
    clips = [(p, t) for p in range(3) for t in range(3)]
    baseline.enroll_all(
        [
            Entry(clip=synthesize_clip(p, t), id="", speaker=ENROLLED_NAMES[p], text=SENTENCES[t])
            for p, t in clips
        ]
    )
    fragments = [blob[i : i + 64] for (blob,) in removed_blobs for i in range(0, len(blob), 5000)]
    common = baseline.path.read_bytes()
    unique = [fragment for fragment in fragments if fragment not in common]
    assert len(unique) > 50
    assert not any(fragment in remaining for fragment in unique)
    adaptation = "SELECT value FROM settings WHERE key = 'adaptation'"
    assert run_sql(enrolled_gallery.path, adaptation) == run_sql(baseline.path, adaptation)
    for query in "SELECT * FROM models", "SELECT * FROM sketches ORDER BY person, expert":
        assert run_sql(enrolled_gallery.path, query) == run_sql(baseline.path, query) != []


def test_impostor_clip_is_refused_unless_forced(enrolled_gallery, synthesize_clip):
    with pytest.raises(ClipError) as error:
        enrolled_gallery.enroll("ada", [synthesize_clip(0, 4), synthesize_clip(1, 4)])
    assert error.value.causes == (EnrollmentCause.DIFFERENT_PERSON,)
    assert enrolled_gallery.people()[0].clips == 3
    result = enrolled_gallery.enroll("ada", synthesize_clip(1, 4), force=True)
    assert any("seems to be ben" in note for note in result.notes)


def test_impostor_clips_do_not_validate_each_other(data_directory, tmp_path):
    hers, his = (
        sorted((data_directory / "deepfake-timit" / who).glob("s[ai]*"))[:3]
        for who in ("faks0", "mcem0")
    )
    gallery = Gallery(tmp_path / "g.db")
    entries = [Entry(clip=clip, id="", speaker="ada") for clip in (*his[:2], *hers)]
    *failures, kept = gallery.enroll_all(entries)
    assert ([f.clip for f in failures], kept.clips) == (list(map(str, his[:2])), 3)
    with pytest.raises(ClipError, match="someone else"):
        gallery.enroll("ada", his)


def test_bad_name_fails_its_own_clip_and_an_unused_text_is_noted(enrolled_gallery, synthesize_clip):
    entries = [Entry(clip=synthesize_clip(4, 0), id="", speaker=name) for name in ("..", "eve")]
    failure, kept = enrolled_gallery.enroll_all(entries)
    assert ("name must not" in failure.error, kept.name) == (True, "eve")
    assert (
        "text was not used"
        in enrolled_gallery.enroll("eve", synthesize_clip(4, 0), text=SENTENCES[0]).notes[0]
    )


def test_little_speech_is_noted(enrolled_gallery, synthesize_clip):
    assert any(
        "more speech" in note
        for note in enrolled_gallery.enroll("eve", synthesize_clip(4, 0)).notes
    )


@pytest.mark.parametrize("name", ["007", "NA", "Zoë O'Hara", "x'); DROP TABLE people;--", "[red]"])
def test_name_round_trips(tmp_path, synthesize_clip, name):
    gallery = Gallery(tmp_path / "odd ?#% name.db")
    gallery.enroll(name, synthesize_clip(0, 0))
    assert [person.name for person in gallery.people()] == [name]


def test_another_system_or_background_is_an_error(enrolled_gallery, tmp_path):
    with pytest.raises(GalleryError, match="created with the system 'default'"):
        Gallery(enrolled_gallery.path, system="wark-static")
    background = load_background()
    fusions = {"default": background.fusions["default"] | {"x": np.ones(1)}}
    save_background(replace(background, fusions=fusions), tmp_path / "b")
    with pytest.raises(GalleryError, match="another background"):
        Gallery(enrolled_gallery.path, background=tmp_path / "b")


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("PRAGMA user_version = 99", "newer talkprint"),
        ("PRAGMA user_version = 0", "older than"),
        ("PRAGMA application_id = 5", "another program"),
        ("UPDATE settings SET value = x'00' WHERE key = 'fingerprint'", "fingerprint"),
        ("UPDATE models SET reference = substr(reference, 2)", "damaged"),
    ],
)
def test_foreign_or_damaged_file_is_named_and_not_touched(
    enrolled_gallery, synthesize_clip, statement, message
):
    run_sql(enrolled_gallery.path, statement)
    before = enrolled_gallery.path.read_bytes()
    with pytest.raises(GalleryError, match=message):
        Gallery(enrolled_gallery.path).enroll("eve", synthesize_clip(4, 0))
    assert enrolled_gallery.path.read_bytes() == before


def test_spooled_enrollment_gives_same_gallery(synthesize_clip, tmp_path, monkeypatch):
    entries = [
        Entry(clip=synthesize_clip(person, 0), id="", speaker=f"p{person}") for person in range(2)
    ]
    Gallery(tmp_path / "a.db").enroll_all(entries)
    monkeypatch.setattr("talkprint.gallery.staging.MAX_MEMORY_BYTES", 1)
    Gallery(tmp_path / "b.db").enroll_all(entries)
    first, second = (
        Gallery(tmp_path / name).identify(synthesize_clip(1, 1)) for name in ("a.db", "b.db")
    )
    assert first.ranking == second.ranking
