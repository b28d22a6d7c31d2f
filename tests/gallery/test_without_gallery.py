"""`compare` and `embed`, and photographs."""

import shutil
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from conversations import run_main, write_conversation

import talkprint
from talkprint.core.results import DecisionCause
from talkprint.core.types import FailureCause
from talkprint.features import ExtractionConfig
from talkprint.features.photographs import PhotographCause, extract_photograph_features
from talkprint.inference.networks import Networks
from talkprint.media import read, write_image

FACE_CONFIG = ExtractionConfig(streams=frozenset({"face_crops"}))


class ThumbnailEmbedder:
    fingerprint = "thumbnail-embedder"

    def embed_face(self, face_crop):
        thumbnail = face_crop.reshape(8, 14, 8, 14, 3).mean(axis=(1, 3))
        return (thumbnail - thumbnail.mean(axis=(0, 1))).ravel()


@pytest.fixture
def run_command(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    return partial(run_main, capsys)


@pytest.fixture
def write_photograph(synthesize_clip, tmp_path):
    def write_faces(*speaker_indices):
        path = tmp_path / f"{speaker_indices}.png"
        write_image(
            path, np.hstack([synthesize_clip(index, 0).frames[0] for index in speaker_indices])
        )
        return path

    return write_faces


def test_compare_is_symmetric_and_creates_no_gallery(run_command, write_clip):
    (same,) = run_command(
        "compare", write_clip(0, 0), write_clip(0, 3), "--json"
    ).parse_json_lines()
    assert (same["decision"], same["llr"] > np.log(1000)) == ("same", True)
    assert talkprint.compare(write_clip(0, 3), write_clip(0, 0)).llr == pytest.approx(same["llr"])
    assert (
        "different" in run_command("compare", write_clip(0, 0), write_clip(1, 3), status=1).stdout
    )
    (failure,) = run_command(
        "compare", write_clip(0, 0), "x.mp4", "--json", status=2
    ).parse_json_lines()
    assert "x.mp4" in failure["error"]
    assert not any(Path().iterdir())


def test_compare_is_unsure_without_common_modality(synthesize_clip):
    clip = synthesize_clip(0, 0)
    audio = talkprint.Clip(audio=clip.audio, sample_rate=clip.sample_rate)
    video = talkprint.Clip(frames=clip.frames, frame_rate=clip.frame_rate)
    result = talkprint.compare(audio, video)
    assert (result.decision, result.llr, result.matched) == ("unsure", 0, False)


def test_compare_is_unsure_of_clip_with_two_speakers(write_clip, tmp_path):
    conversation = write_conversation(tmp_path / "panel.mp4")
    assert talkprint.compare(conversation, write_clip(0, 0)).decision == "unsure"


def test_embed_writes_archive_without_pickle_and_skips_invalid_clip(run_command, write_clip):
    clips = [str(write_clip(0, 0)), str(write_clip(0, 3)), str(write_clip(1, 3))]
    run_command("embed", clips[0], "missing.mp4", *clips[1:], "-o", "out.npz", "--jobs=1", status=2)
    with np.load("out.npz", allow_pickle=False) as archive:
        assert set(archive) == {"clips", "voice", "voice_model"}
        assert archive["clips"].tolist() == clips
        assert str(archive["voice_model"]).startswith("talkprint x-vector")
        cosines = archive["voice"] @ talkprint.embed(clips[0]).voice
    assert cosines[0] == pytest.approx(1, abs=1e-5)
    assert cosines[1] > cosines[2]


def test_embed_does_not_overwrite_input(run_command, write_clip):
    for name in "clip.mp4", "clip.npz":
        shutil.copy(write_clip(0, 0), name)
        run_command("embed", name, "-o", name, status=2)
        assert Path(name).read_bytes() == write_clip(0, 0).read_bytes()


def test_photograph_embedding_is_nearest_to_same_face_in_video(write_photograph, synthesize_clip):
    embed = partial(talkprint.embed, models=Networks(face_embedder=ThumbnailEmbedder()))
    photograph = embed(write_photograph(0))
    assert photograph.voice is None
    assert (
        photograph.face @ embed(synthesize_clip(0, 3)).face
        > photograph.face @ embed(synthesize_clip(1, 3)).face
    )


def test_person_known_from_photograph_is_identified_but_not_verified(
    data_directory, model_directory, tmp_path
):
    gallery = talkprint.Gallery(tmp_path / "photographs.db", models=model_directory)
    first, second, probe = sorted((data_directory / "grid/s1").glob("*.mp4"))[:3]
    write_image(photograph := tmp_path / "ada.jpg", next(read(first, audio=False)).rgb())
    assert gallery.enroll("ada", photograph).speech_seconds == 0
    assert gallery.identify(probe).name == "ada"
    result = gallery.verify("ada", probe)
    assert (result.decision, result.cause) == ("unsure", DecisionCause.FACE_ONLY)
    with pytest.raises(talkprint.ClipError):
        gallery.verify("ada", photograph)
    gallery.enroll("ada", [first, second])
    assert gallery.verify("ada", probe).accepted


def test_photograph_requires_one_face_and_face_network(
    write_photograph, enrolled_gallery, tmp_path
):
    write_image(blank := tmp_path / "blank.png", np.full((200, 200, 3), 128, np.uint8))
    extract_features = partial(extract_photograph_features, config=FACE_CONFIG)
    for function, path, expected in (
        (extract_features, write_photograph(0, 1), PhotographCause.SEVERAL_FACES),
        (extract_features, blank, FailureCause.NO_FACE),
        (
            partial(enrolled_gallery.enroll, "eve"),
            write_photograph(4),
            PhotographCause.NO_FACE_EMBEDDER,
        ),
    ):
        with pytest.raises(talkprint.ClipError) as error:
            function(path)
        assert error.value.causes == (expected,)
