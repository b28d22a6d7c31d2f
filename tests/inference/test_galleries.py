"""Galleries that use networks."""

import json
import shutil

import numpy as np
import pytest
from stub_networks import write_speaker_network
from typer.testing import CliRunner

from talkprint import Clip, Entry, Gallery, GalleryError, ModelError, read_corpus
from talkprint.cli import app
from talkprint.evaluation import evaluate
from talkprint.gallery.options import GalleryOptions
from talkprint.gallery.rebuild import rebuild_gallery
from talkprint.workers import Workers

NAMES = "ada", "ben"


def run_command(*arguments, **environment):
    result = CliRunner().invoke(app, [*map(str, arguments)], env=environment)
    assert result.exit_code in (0, 1), result.output
    return result


@pytest.fixture(scope="module")
def entries(synthesize_clip):
    return [
        Entry(clip=synthesize_clip(index, 0), id=name, speaker=name)
        for index, name in enumerate(NAMES)
    ]


@pytest.fixture(scope="module")
def original_path(stub_model_directory, entries, tmp_path_factory):
    path = tmp_path_factory.mktemp("pretrained") / "gallery.db"
    Gallery(path, models=stub_model_directory).enroll_all(entries)
    return path


@pytest.fixture
def path(original_path, tmp_path):
    return shutil.copy(original_path, tmp_path / "pretrained.db")


def test_batch_equals_single_call(path, stub_model_directory, synthesize_clip):
    pretrained = Gallery(path, models=stub_model_directory, workers=Workers(2))
    results = list(
        pretrained.identify_all([Entry(clip=synthesize_clip(i, 1), id="probe") for i in (0, 1)])
    )
    assert [result.ranking[0].name for result in results] == list(NAMES)
    assert results[1].evidence["face"].weight > 0
    assert results[1].ranking == pretrained.identify(synthesize_clip(1, 1)).ranking


def test_missing_models_block_recognition_but_not_removal(path, synthesize_clip, tmp_path):
    other_directory = write_speaker_network(tmp_path / "other/a.onnx", 2).parent
    with pytest.raises(ModelError, match=r"voice model.*--models.*rebuild"):
        Gallery(path, models=other_directory)
    without_models = Gallery(path)
    with pytest.raises(ModelError, match="does not hold"):
        without_models.verify("ada", synthesize_clip(0, 1))
    without_models.remove("ada")
    assert [person.name for person in without_models.people()] == ["ben"]


def test_rebuild_is_atomic(path, entries, stub_model_directory, synthesize_clip):
    content, silence = path.read_bytes(), Clip(audio=np.zeros(16000), sample_rate=16000)
    for incomplete in (entries[:1], [entries[0], Entry(clip=silence, id="x", speaker="ben")]):
        with pytest.raises(GalleryError, match="no usable recording of ben"):
            rebuild_gallery(path, incomplete)
        assert path.read_bytes() == content
    rebuild_gallery(path, [*entries, Entry(clip=synthesize_clip(2, 0), id="x", speaker="removed")])
    assert not Gallery(path).pretrained
    assert [person.name for person in Gallery(path).people()] == list(NAMES)
    rebuild_gallery(path, entries, GalleryOptions(models=stub_model_directory))
    result = Gallery(path, models=stub_model_directory).identify(synthesize_clip(0, 1))
    assert result.evidence["face"].weight > 0


def test_built_in_gallery_reports_unused_models(
    enrolled_gallery, path, stub_model_directory, write_clip
):
    arguments = "identify", write_clip(0, 1), "--models", stub_model_directory, "--gallery"
    assert (
        f"not those in {stub_model_directory}"
        in run_command(*arguments, enrolled_gallery.path).stderr
    )
    assert run_command(*arguments, path).stderr == ""


def test_new_gallery_reports_its_models(stub_model_directory, write_clip, tmp_path):
    arguments = "enroll", "ada", write_clip(0, 0), "--gallery"
    environment = {"TALKPRINT_MODELS": str(stub_model_directory)}
    pretrained = run_command(*arguments, tmp_path / "a.db", **environment).stderr
    assert "uses the pretrained models" in pretrained
    assert "models download" not in pretrained
    built_in = run_command(*arguments, tmp_path / "b.db").stderr
    assert "uses the built-in" in built_in
    assert "models download" in built_in
    rows = map(json.loads, run_command("models", "--json", **environment).stdout.splitlines())
    installed = {row["kind"]: row["installed"] for row in rows}
    assert installed == {"voice": True, "face": True, "detector": False, "segmenter": False}


def test_weak_network_on_another_scale_keeps_false_match_rate(data_directory, tmp_path):
    """Its embeddings are 300 times as long, and almost parallel."""
    directory = write_speaker_network(tmp_path / "scaled/a.onnx", 300, 5000).parent
    entries = [e for e in read_corpus(data_directory / "voices") if e.speaker.startswith("ocean")][
        :96
    ]
    (fused,) = (r for r in evaluate(entries, models=directory).results if r.part == "fused")
    assert fused.verdicts["false_accepts"].rate <= 0.003
    assert fused.summary.cllr < 1  # its LLRs are informative, so it is not safe only by abstaining
