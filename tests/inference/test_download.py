"""`talkprint models download`, against a stand-in for the hub."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import huggingface_hub
import pytest
from platformdirs import user_cache_path
from stub_networks import write_face_network, write_speaker_network
from typer.testing import CliRunner

from talkprint import Gallery, ModelError
from talkprint.cli import app
from talkprint.inference import networks, specs
from talkprint.inference.download import download_model
from talkprint.inference.runtime import ModelFile
from talkprint.training import synthetic_cohort


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """Publishes stub networks as the catalog's, and returns the list of requested files."""
    directory, requests = tmp_path / "hub", []

    def publish_spec(spec, path, dimension):
        return replace(spec, sha256=ModelFile.from_path(path).sha256, dimension=dimension)

    def download_file(repository, filename, *, revision, local_dir, cache_dir, token):
        assert (token, cache_dir, len(revision)) == (False, local_dir, 40)
        requests.append(filename)
        return shutil.copy(directory / filename, local_dir)

    voice, old_voice = (
        publish_spec(spec, write_speaker_network(directory / spec.filename, scale), 79)
        for scale, spec in enumerate([specs.CAMPPLUS, specs.RESNET34], 1)
    )
    face = publish_spec(specs.SFACE, write_face_network(directory / specs.SFACE.filename), 192)
    monkeypatch.setattr(specs, "DEFAULT_SPECS", (voice, face))
    for module in specs, networks:
        monkeypatch.setattr(module, "SUPERSEDED_SPECS", (old_voice,))
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download_file)
    for name in "COHORT_SEEDS", "TRIAL_SEEDS":
        monkeypatch.setattr(synthetic_cohort, name, getattr(synthetic_cohort, name)[:5])
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.chdir(tmp_path)
    return requests


def run_download(*arguments):
    result = CliRunner().invoke(app, ["models", "download", "--jobs=1", "--json", *arguments])
    assert result.exit_code == 0, result.output
    return [row["model"] for row in map(json.loads, result.stdout.splitlines()) if row["installed"]]


def test_catalog_downloads_measured_models():
    assert [spec.task for spec in specs.DEFAULT_SPECS] == list(specs.Task)
    assert specs.DEFAULT_SPECS[0] is specs.CAMPPLUS


def test_download_installs_and_calibrates_once(hub, synthesize_clip):
    assert sorted(run_download("--models=models")) == ["3D-Speaker CAM++", "SFace 2021dec"]
    calibrations = set((user_cache_path("talkprint") / "calibrations").glob("*"))
    run_download("--models=models")
    assert len(hub) == 2
    Gallery("gallery.db", models="models").enroll("ada", synthesize_clip(0, 0))
    assert set((user_cache_path("talkprint") / "calibrations").glob("*")) == calibrations != set()


def test_gallery_of_superseded_model_fetches_it_beside_current_one(hub, synthesize_clip):
    download_model(specs.SUPERSEDED_SPECS[0], Path("old"))
    Gallery("old.db", models="old").enroll("ada", synthesize_clip(0, 0))
    run_download("--models=models")
    with pytest.raises(ModelError, match=r"models download --gallery old\.db"):
        Gallery("old.db", models="models")
    assert "WeSpeaker ResNet34-LM" in run_download("--models=models", "--gallery=old.db")
    old, new = (Gallery(name, models="models") for name in ("old.db", "new.db"))
    assert old.identify(synthesize_clip(0, 1)).ranking[0].name == "ada"
    assert old.system.networks.speaker_embedder.fingerprint == specs.SUPERSEDED_SPECS[0].sha256
    assert new.system.networks.speaker_embedder.fingerprint == specs.DEFAULT_SPECS[0].sha256


def test_download_keeps_users_own_model_usable(hub):
    write_speaker_network(Path("models/mine.onnx"), 3)
    assert sorted(run_download("--models=models")) == ["SFace 2021dec", "your own"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"sha256": "0" * 64}, "SHA-256"),
        ({"dimension": 80}, "dimension is 79, expected 80"),
        ({"task": specs.Task.SEGMENTATION}, "task is voice"),
        ({"filename": "absent.onnx"}, "download failed.*https://huggingface.co/"),
    ],
)
def test_bad_download_is_not_installed(hub, change, message):
    with pytest.raises(ModelError, match=message):
        download_model(replace(specs.DEFAULT_SPECS[0], **change), Path("models"))
    assert not list(Path("models").iterdir())
