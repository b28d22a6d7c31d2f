"""Enrollment validation, and the independence of people's references."""

import sqlite3
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest

from talkprint import Clip, ClipError, Entry, Failure, Gallery
from talkprint.core.results import EnrollmentCause
from talkprint.recognition import RecognitionPipeline
from talkprint.recognition.systems import DEFAULT_SYSTEM, load_background


def remove_audio(clip):
    return Clip(frames=clip.frames, frame_rate=clip.frame_rate, name=clip.name)


def remove_video(clip):
    return Clip(audio=clip.audio, sample_rate=clip.sample_rate, name=clip.name)


def build_entries(*pairs):
    return [Entry(clip=clip, id=clip.name, speaker=name) for name, clip in pairs]


def read_references(gallery):
    with closing(sqlite3.connect(gallery.path)) as connection:
        query = "SELECT name, reference FROM models JOIN people ON id = person"
        return dict(connection.execute(query))


@pytest.mark.parametrize("transform", [replace, remove_audio, remove_video])
def test_wrong_clip_is_refused_by_name(enrolled_gallery, synthesize_clip, transform):
    clip = transform(replace(synthesize_clip(5, 0), name="wrong.mp4"))
    with pytest.raises(ClipError, match=r"wrong\.mp4") as error:
        enrolled_gallery.enroll("ada", clip)
    assert error.value.causes == (EnrollmentCause.DIFFERENT_PERSON,)
    assert enrolled_gallery.enroll("ada", transform(synthesize_clip(0, 4))).added == 1


def test_majority_of_new_person_is_kept_whatever_the_order(tmp_path, synthesize_clip):
    clips = [
        synthesize_clip(1, 0),
        synthesize_clip(1, 1),
        synthesize_clip(0, 0),
        synthesize_clip(0, 1),
        synthesize_clip(0, 2),
    ]
    *failures, result = Gallery(tmp_path / "g.db").enroll_all(
        build_entries(*(("ada", c) for c in clips))
    )
    assert [failure.clip for failure in failures] == [clip.name for clip in clips[:2]]
    assert result.clips == 3


def test_two_clips_that_disagree_are_both_refused(tmp_path, synthesize_clip):
    entries = build_entries(("ada", synthesize_clip(0, 0)), ("ada", synthesize_clip(1, 0)))
    assert [type(r) for r in Gallery(tmp_path / "g.db").enroll_all(entries)] == [Failure, Failure]


@pytest.mark.parametrize("right_clip_count", [1, 3])
def test_forced_wrong_clip_does_not_admit_its_speaker(tmp_path, synthesize_clip, right_clip_count):
    gallery = Gallery(tmp_path / "g.db")
    gallery.enroll("ada", [synthesize_clip(0, take) for take in range(right_clip_count)])
    before = [gallery.verify("ada", synthesize_clip(person, 3)).llr for person in (0, 1)]
    result = gallery.enroll("ada", synthesize_clip(1, 0), force=True)
    assert result.added == 1
    assert any(note.startswith(synthesize_clip(1, 0).name) for note in result.notes)
    assert [gallery.verify("ada", synthesize_clip(p, 3)).llr for p in (0, 1)] == pytest.approx(
        before
    )


def test_second_name_is_refused_beyond_the_cohort(enrolled_gallery, synthesize_clip, monkeypatch):
    monkeypatch.setattr("talkprint.gallery.loader.MAX_COHORT_SIZE", 1)
    with pytest.raises(ClipError, match="cleo") as error:
        enrolled_gallery.enroll("Cleo", synthesize_clip(2, 3))
    assert error.value.causes == (EnrollmentCause.DUPLICATE_PERSON,)
    assert enrolled_gallery.enroll("twin", synthesize_clip(2, 3), force=True).added == 1


@pytest.mark.parametrize("block_size", [1, 256])
def test_second_name_is_refused_within_one_batch(
    tmp_path, synthesize_clip, monkeypatch, block_size
):
    monkeypatch.setattr("talkprint.gallery.duplicates.BLOCK_SIZE", block_size)
    entries = build_entries(
        ("ada", synthesize_clip(0, 0)),
        ("ben", synthesize_clip(1, 0)),
        ("Ada", synthesize_clip(0, 1)),
    )
    gallery = Gallery(tmp_path / "g.db")
    assert gallery.enroll_all(entries)[-1].causes == (EnrollmentCause.DUPLICATE_PERSON,)
    assert [person.name for person in gallery.people()] == ["ada", "ben"]


def test_clip_without_audio_gets_a_note(enrolled_gallery, synthesize_clip):
    clip = remove_audio(replace(synthesize_clip(0, 4), name="silent.mp4"))
    assert any(note.startswith("silent.mp4") for note in enrolled_gallery.enroll("ada", clip).notes)


def test_enrollment_and_removal_rebuild_no_other_reference(
    enrolled_gallery, synthesize_clip, monkeypatch
):
    before, created = read_references(enrolled_gallery), []
    create_references = RecognitionPipeline.create_references

    def record_names(pipeline, people, **options):
        created.extend(people)
        return create_references(pipeline, people, **options)

    monkeypatch.setattr(RecognitionPipeline, "create_references", record_names)
    enrolled_gallery.enroll("eve", synthesize_clip(4, 0), text="zero one two three four five six")
    enrolled_gallery.remove("ada")
    assert before.keys().isdisjoint(created)
    assert read_references(enrolled_gallery)["ben"] == before["ben"]


def test_other_people_only_lower_an_llr(synthesize_clip):
    pipeline, rng = RecognitionPipeline(DEFAULT_SYSTEM, load_background()), np.random.default_rng(0)
    clips = {str(p): [pipeline.extract_enrollment(synthesize_clip(p, 0))] for p in range(6)}
    clips["twin"] = [pipeline.extract_enrollment(synthesize_clip(0, 1))]
    for person in 0, 1, 5:
        probe = pipeline.extract_probe(synthesize_clip(person, 3))
        for _ in range(4):
            names, previous = rng.permutation([*clips]).tolist(), np.empty(0)
            for count in range(1, len(names) + 1):
                _, references = pipeline.enroll_people({n: clips[n] for n in names[:count]})
                llrs = pipeline.score_features(probe.experts, references).llr
                assert (llrs[:-1] <= previous + 1e-3).all()
                previous = llrs
