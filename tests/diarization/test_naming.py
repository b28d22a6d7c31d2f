"""Whole recordings, with real people."""

from dataclasses import replace

import numpy as np
import pytest

from talkprint import Clip, Excerpt
from talkprint.core.templates import EnrollmentFeatures
from talkprint.diarization import AnalysisCache, DiarizationPipeline, SpeakerLinker
from talkprint.gallery.options import GalleryOptions, create_pipeline
from talkprint.media import SAMPLE_RATE


def create_clip(*parts):
    return Clip(audio=np.concatenate(parts), sample_rate=SAMPLE_RATE)


def get_turn(result, time):
    """Return the turn nearest to `time`, which may fall in a pause."""
    return min(result.turns, key=lambda turn: max(turn.start - time, time - turn.end))


@pytest.fixture(scope="module")
def recognition(model_directory):
    pytest.importorskip("onnxruntime")
    return create_pipeline(GalleryOptions(models=model_directory))


@pytest.fixture(scope="module")
def halves(voices):
    """Two disjoint excerpts of 7 s of each speaker."""
    length = 7 * SAMPLE_RATE
    return [np.split(voice[: 2 * length], 2) for voice in voices if len(voice) >= 2 * length]


def test_builtin_models_separate_speakers(builtin_recognition, halves):
    clip = create_clip(halves[0][0], halves[1][0], halves[0][1], halves[2][0])
    result = DiarizationPipeline(builtin_recognition).diarize_recording(clip)
    labels = [get_turn(result, time).speaker for time in (4, 12, 18, 25)]
    assert labels == ["speaker_1", "speaker_2", "speaker_1", "speaker_3"]


def test_enrolled_person_is_named_and_found_from_cache(recognition, halves, tmp_path, monkeypatch):
    people = {
        name: [recognition.extract_enrollment(create_clip(halves[index][1]))]
        for name, index in (("ada", 0), ("cleo", 2))
    }
    recognition, references = recognition.enroll_people(people)
    pipeline = DiarizationPipeline(recognition, cache=AnalysisCache(tmp_path))
    clip = create_clip(halves[1][0], halves[0][0])
    result = pipeline.diarize_recording(clip, references)
    assert [speaker.name for speaker in result.speakers] == [None, "ada"]

    monkeypatch.delattr(type(recognition.system.networks.speaker_embedder), "embed_audio")
    analysis = pipeline.analyze_recording(clip)
    hit = pipeline.search_speaker(analysis, "ada", references)
    assert hit.llr == pytest.approx(result.speakers[1].llr)
    assert hit.turns[0].start == pytest.approx(7, abs=1)
    assert pipeline.search_speaker(analysis, "cleo", references) is None


def test_linked_speaker_keeps_one_label(recognition, halves):
    pipeline = DiarizationPipeline(recognition)
    linker, labels = SpeakerLinker(pipeline), []
    for parts in (halves[0][0], halves[1][0]), (halves[2][0], halves[0][1]):
        analysis = pipeline.analyze_recording(create_clip(*parts))
        result = linker.link_speakers(analysis, analysis.diarization)
        labels += [get_turn(result, time).speaker for time in (4, 12)]
    assert labels == ["speaker_1", "speaker_2", "speaker_3", "speaker_1"]


def test_face_only_reference_names_on_screen_and_off_screen_turns(recognition, data_directory):
    """In cutaways-1, id10002 is shown at 46 s, and speaks over a frozen listener at 55 s."""
    clip = recognition.extract_clip(data_directory / "wild-video" / "id10002" / "v31070-0.mkv")
    photograph = replace(clip, streams={k: clip.streams[k] for k in ("face_crops", "face_quality")})
    features = recognition.extract_expert_features(photograph, enrolling=True)
    recognition, references = recognition.enroll_people({"ada": [EnrollmentFeatures(features)]})
    recording = Excerpt(data_directory / "conversations" / "cutaways-1.mkv", 42, 60)
    result = DiarizationPipeline(recognition).diarize_recording(recording, references)
    on_screen, off_screen, other = (get_turn(result, time) for time in (4, 13, 9))
    assert (on_screen.name, off_screen.name, other.name) == ("ada", "ada", None)
    assert on_screen.face and not off_screen.face
    (speaker,) = (speaker for speaker in result.speakers if speaker.name)
    assert speaker.thumbnail.shape == (112, 112, 3)
