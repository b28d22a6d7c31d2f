import dataclasses
import io

import numpy as np
import pytest
from conftest import ENROLLED_NAMES
from media_forms import AUDIO_ONLY_FORMS, FORMS

from talkprint import Clip, ClipError, Entry, Gallery, GalleryError, TalkprintError, read_corpus
from talkprint.core.types import FailureCause
from talkprint.degradations import parse_condition
from talkprint.media import VideoFrame, read
from talkprint.recognition import pipeline
from talkprint.recognition.systems import BUILT_IN_SYSTEMS

TIME = np.arange(48_000) / 16_000


def set_cohort_size(monkeypatch, size):
    for module in "recognition.references", "gallery.updates", "gallery.loader":
        monkeypatch.setattr(f"talkprint.{module}.MAX_COHORT_SIZE", size)


def test_enrolled_people_match_and_non_mated_do_not(enrolled_gallery, synthesize_clip):
    assert [
        enrolled_gallery.identify(synthesize_clip(person, 3)).name for person in range(4)
    ] == list(ENROLLED_NAMES)
    assert [enrolled_gallery.identify(synthesize_clip(person, 3)).name for person in (4, 5)] == [
        None,
        None,
    ]


def test_verify_accepts_only_target_and_agrees_with_identify(enrolled_gallery, synthesize_clip):
    own, other = (
        enrolled_gallery.verify("ada", synthesize_clip(0, 3)),
        enrolled_gallery.verify("ada", synthesize_clip(1, 3)),
    )
    assert (own.decision, other.decision) == ("accept", "reject")
    assert own.llr == pytest.approx(enrolled_gallery.identify(synthesize_clip(0, 3)).ranking[0].llr)
    assert sum(part.weight for part in own.evidence.values()) == pytest.approx(1)


def test_gallery_of_one_works(tmp_path, synthesize_clip):
    gallery = Gallery(tmp_path / "one.db")
    gallery.enroll("ada", [synthesize_clip(0, index) for index in range(3)])
    assert gallery.verify("ada", synthesize_clip(0, 3)).accepted
    assert not any(
        gallery.verify("ada", synthesize_clip(person, 3)).accepted for person in range(1, 6)
    )


@pytest.mark.parametrize("system", sorted(set(BUILT_IN_SYSTEMS) - {"default"}))
def test_every_named_system_runs_a_gallery(tmp_path, synthesize_clip, system):
    entries = [
        Entry(clip=synthesize_clip(p, t), id="", speaker=ENROLLED_NAMES[p])
        for p in range(3)
        for t in range(3)
    ]
    Gallery(tmp_path / "g.db", system=system).enroll_all(entries)
    reopened = Gallery(tmp_path / "g.db")
    assert [reopened.identify(synthesize_clip(p, 3)).ranking[0].name for p in range(3)] == list(
        ENROLLED_NAMES[:3]
    )


def test_people_outside_cohort_are_recognized(enrolled_gallery, synthesize_clip, monkeypatch):
    set_cohort_size(monkeypatch, 4)
    before = enrolled_gallery.verify("ada", synthesize_clip(0, 3)).llr
    enrolled_gallery.enroll("eve", [synthesize_clip(4, index) for index in range(3)])
    assert enrolled_gallery.verify("ada", synthesize_clip(0, 3)).llr == before
    result = enrolled_gallery.identify(synthesize_clip(4, 3))
    assert result.name == "eve"
    assert enrolled_gallery.verify("eve", synthesize_clip(4, 3)).llr == pytest.approx(
        result.ranking[0].llr, abs=1e-3
    )


def test_result_has_no_truth_value_and_is_frozen(enrolled_gallery, synthesize_clip):
    result = enrolled_gallery.verify("ada", synthesize_clip(1, 3))
    with pytest.raises(TypeError, match="accepted"):
        bool(result)
    with pytest.raises(dataclasses.FrozenInstanceError):
        result.decision = "accept"


def test_path_and_an_open_file_give_the_same(enrolled_gallery, write_clip):
    path = write_clip(1, 3)
    assert (
        enrolled_gallery.identify(path).ranking
        == enrolled_gallery.identify(io.BytesIO(path.read_bytes())).ranking
    )


@pytest.mark.parametrize(
    ("arrays", "cause"),
    [
        ({"audio": np.zeros(48_000), "sample_rate": 16_000}, FailureCause.SILENT_AUDIO),
        ({"audio": np.sin(2 * np.pi * 50 * TIME), "sample_rate": 16_000}, FailureCause.NO_SPEECH),
        ({"frames": np.zeros((50, 120, 160), np.uint8), "frame_rate": 25}, FailureCause.NO_FACE),
        (
            {"audio": np.sin(9000 * TIME[:640] ** 1.5), "sample_rate": 16_000},
            FailureCause.NO_SPEECH,
        ),
    ],
)
def test_failure_to_acquire_raises_and_changes_nothing(
    enrolled_gallery, synthesize_clip, arrays, cause
):
    clip, before = Clip(name="door.mp4", **arrays), enrolled_gallery.path.read_bytes()
    for attempt in (
        enrolled_gallery.identify,
        lambda c: enrolled_gallery.enroll("eve", [synthesize_clip(4, 0), c]),
    ):
        with pytest.raises(ClipError, match=r"door\.mp4") as error:
            attempt(clip)
        assert cause in error.value.causes
    assert enrolled_gallery.path.read_bytes() == before


def test_invalid_arguments_are_reported(enrolled_gallery, synthesize_clip, tmp_path):
    with pytest.raises(GalleryError, match="Did you mean 'ada'"):
        enrolled_gallery.verify("Ada", synthesize_clip(0, 3))
    for text in ("", "???"):
        with pytest.raises(TalkprintError, match="no words"):
            enrolled_gallery.verify("ada", synthesize_clip(0, 3), text=text)
    with pytest.raises(TalkprintError, match="fraction"):
        enrolled_gallery.verify("ada", synthesize_clip(0, 3), false_match_rate=1)
    with pytest.raises(GalleryError, match="nobody is enrolled"):
        Gallery(tmp_path / "none.db").identify(synthesize_clip(0, 3))
    assert not (tmp_path / "none.db").exists()


@pytest.fixture(scope="module")
def grid(data_directory, tmp_path_factory):
    gallery = Gallery(tmp_path_factory.mktemp("grid") / "grid.db")
    gallery.enroll_all(
        [e for e in read_corpus(data_directory / "grid") if "/b" not in e.id and e.session == "1"]
    )
    return gallery


@pytest.mark.parametrize("form", FORMS)
def test_one_clip_in_every_form_gives_the_same_person(grid, data_directory, tmp_path, form):
    result = grid.identify(FORMS[form](data_directory / "grid/s2/bbbs6a.mp4", tmp_path))
    assert result.ranking[0].name == "s2"
    assert result.ranking[0].llr > 3 > result.ranking[1].llr
    assert result.name == "s2" or form in AUDIO_ONLY_FORMS  # the voice alone is near the threshold


def test_digit_prompt_counts_however_it_is_typed(enrolled_gallery, synthesize_clip):
    results = [
        enrolled_gallery.verify("ada", synthesize_clip(0, 3), text=t)
        for t in ("4719265", "Four, 7 1 nine 265.")
    ]
    assert results[0] == results[1]
    assert results[0].evidence["words"].score is not None


def test_unknown_words_are_reported_until_enrolled(enrolled_gallery, synthesize_clip):
    words = "abre la puerta por favor"
    assert "'puerta'" in enrolled_gallery.identify(synthesize_clip(0, 3, words), text=words).reason
    enrolled_gallery.enroll(
        "ada", [synthesize_clip(0, index, words) for index in range(3)], text=words
    )
    assert (
        "taught" not in enrolled_gallery.identify(synthesize_clip(0, 3, words), text=words).reason
    )
    spans = enrolled_gallery.inspect(synthesize_clip(0, 3, words), text=words).words["voice"]
    assert [span.word for span in spans] == words.split()
    assert np.diff([time for span in spans for time in (span.start, span.end)]).min() > 0


def test_weight_of_the_voice_falls_with_the_noise_and_in_pauses(enrolled_gallery, synthesize_clip):
    clip = synthesize_clip(0, 3)
    noise = np.random.default_rng(0).normal(0, 1.5 * clip.audio.std(), len(clip.audio))
    clean, noisy = (
        enrolled_gallery.verify("ada", dataclasses.replace(clip, audio=audio)).evidence["voice"]
        for audio in (clip.audio, clip.audio + noise)
    )
    assert noisy.weight < clean.weight
    assert clean.weights[0] < clean.weight < max(clean.weights)


def test_target_lips_do_not_override_impostor_voice(enrolled_gallery, synthesize_clip):
    result = enrolled_gallery.verify(
        "ada", dataclasses.replace(synthesize_clip(0, 3), audio=synthesize_clip(1, 3).audio)
    )
    assert result.evidence["lips"].llr > 7
    assert not result.accepted


def test_shortlist_equals_exhaustive_search(enrolled_gallery, synthesize_clip, monkeypatch):
    set_cohort_size(monkeypatch, 4)
    enrolled_gallery.enroll_all(
        [Entry(clip=synthesize_clip(p, 0), id="", speaker=f"p{p}") for p in range(4, 10)]
    )
    exhaustive = [
        enrolled_gallery.identify(synthesize_clip(person, 3), top=1) for person in (0, 5, 9)
    ]
    monkeypatch.setattr("talkprint.gallery.loader.SHORTLIST_SIZE", 2)
    for person, expected in zip((0, 5, 9), exhaustive, strict=True):
        (first,) = (
            Gallery(enrolled_gallery.path).identify(synthesize_clip(person, 3), top=1).ranking
        )
        assert first.name == expected.ranking[0].name == ("ada" if person == 0 else f"p{person}")
        assert first.llr == pytest.approx(expected.ranking[0].llr, abs=0.01)


def test_repeated_clip_is_extracted_once(enrolled_gallery, write_clip, monkeypatch):
    seen, extract = [], pipeline.extract_features
    monkeypatch.setattr(
        pipeline, "extract_features", lambda c, *a, **k: seen.append(c) or extract(c, *a, **k)
    )
    claims = [("ada", 0), ("ben", 1), ("ben", 0), ("nobody", 1), ("ada", 0)]
    results = enrolled_gallery.verify_all(
        [Entry(clip=write_clip(p, 3), id="", speaker=n) for n, p in claims]
    )
    decisions = [getattr(result, "decision", "error") for result in results]
    assert decisions == ["accept", "accept", "reject", "error", "accept"]
    assert sorted(seen) == [write_clip(0, 3), write_clip(1, 3)]


def test_mouth_crop_is_compared_with_a_whole_face_but_not_the_reverse(
    grid, data_directory, tmp_path
):
    events = list(
        parse_condition("mouth-crop")(
            read(data_directory / "grid/s2/bbbs6a.mp4"), np.random.default_rng(0)
        )
    )
    frames = np.array([event.rgb() for event in events if isinstance(event, VideoFrame)])
    audio = np.concatenate([event.samples for event in events if not isinstance(event, VideoFrame)])
    crop = Clip(audio=audio, sample_rate=16_000, frames=frames, frame_rate=25)
    assert grid.verify("s2", crop).evidence["lips"].llr > 3
    assert grid.verify("s1", crop).evidence["lips"].llr < 0
    gallery = Gallery(tmp_path / "crops.db")
    gallery.enroll("s2", crop)
    claimed = gallery.verify("s2", data_directory / "grid/s2/bbbs6a.mp4")
    assert (claimed.decision, claimed.evidence["lips"].score) == ("unsure", None)
    assert "same view" in claimed.reason
    with pytest.raises(ClipError, match="cannot be compared"):
        gallery.enroll("s2", data_directory / "grid/s2/bbbs6a.mp4")
