import numpy as np
import pytest
from faults.corruption import write_corrupted_copies
from platformdirs import user_cache_path
from stub_networks import write_face_network, write_speaker_network

from talkprint.errors import ModelError
from talkprint.inference.networks import Networks, find_networks
from talkprint.inference.specs import CAMPPLUS, SFACE, Task
from talkprint.training import synthetic_cohort
from talkprint.training.network_calibration import calibrate_networks
from talkprint.training.network_signature import identify_network
from talkprint.workers import Workers


@pytest.fixture(autouse=True)
def use_small_cohort(monkeypatch, tmp_path):
    monkeypatch.setattr(synthetic_cohort, "TRIAL_SEEDS", synthetic_cohort.TRIAL_SEEDS[:6])
    monkeypatch.setattr(synthetic_cohort, "COHORT_SEEDS", synthetic_cohort.COHORT_SEEDS[:4])
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


def test_constant_network_is_refused(tmp_path):
    write_speaker_network(tmp_path / "a.onnx", scale=0)
    with pytest.raises(ModelError, match=r"a\.onnx: it does not separate people"):
        calibrate_networks(find_networks(tmp_path), Workers(1))


def test_corrupt_cached_calibration_is_recomputed(tmp_path):
    networks = find_networks(write_face_network(tmp_path / "a.onnx").parent)
    calibrate_networks(networks, Workers(1))
    (path,) = (user_cache_path("talkprint") / "calibrations").iterdir()
    expected = path.read_bytes()
    for _ in write_corrupted_copies(expected, path, 3):
        calibrate_networks(networks, Workers(1))
        assert path.read_bytes() == expected


class PerturbedEmbedder:
    """Stands for another export of a network: equal but for rounding errors, or for a ReLU."""

    fingerprint = "another export"

    def __init__(self, embed, transform):
        self.embed_audio = self.embed_face = lambda values: transform(embed(values))


@pytest.mark.parametrize(
    ("task", "spec"), [(Task.SPEAKER_EMBEDDING, CAMPPLUS), (Task.FACE_EMBEDDING, SFACE)]
)
def test_known_network_is_recognized_by_its_signature(data_directory, task, spec):
    pytest.importorskip("onnxruntime")
    model, rng = (
        find_networks(data_directory.parent / "models").by_task[task],
        np.random.default_rng(0),
    )
    embed = model.embed_audio if task is Task.SPEAKER_EMBEDDING else model.embed_face

    def identify_transformed(transform):
        return identify_network(
            task, Networks.from_tasks({task: PerturbedEmbedder(embed, transform)})
        )

    assert identify_transformed(lambda e: 300 * (e + rng.normal(0, 0.2 * e.std(), e.shape))) is spec
    assert identify_transformed(lambda embedding: embedding.clip(0)) is None
    assert identify_transformed(lambda embedding: embedding[:64]) is None


def test_unknown_network_is_calibrated_more_strictly(tmp_path):
    networks = find_networks(write_speaker_network(tmp_path / "a.onnx").parent)
    (result,) = calibrate_networks(networks, Workers(1)).values()
    assert result.calibration.impostor_std > CAMPPLUS.score_model.impostor_std
