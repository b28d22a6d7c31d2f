"""An expert and an embedder that are defined outside the package."""

from dataclasses import replace

import numpy as np
import pytest

from talkprint import Clip, Gallery, GalleryError, ModelError
from talkprint.core.templates import ExpertFeatures
from talkprint.experts.base import Expert
from talkprint.features import extract_features
from talkprint.inference.front_ends import FRONT_ENDS
from talkprint.inference.networks import Networks
from talkprint.recognition.systems import DEFAULT_SYSTEM
from talkprint.synthetic import SyntheticSpeaker
from talkprint.training.background import train_background
from talkprint.training.utterances import TrainingUtterance
from talkprint.workers import Workers

TEXT = "zero one two three four five six seven eight nine"


class MeanSpectrumExpert(Expert):
    model_name = "mean-spectrum"
    streams = "fine_mel", "speech"

    def train_background(self, speakers):
        spectra = [compute_mean_spectrum(clip) for speaker in speakers for clip in speaker.clips]
        return {"scale": np.std(spectra, axis=0)}

    def extract_features(self, state, features, *, enrolling):
        spectrum = compute_mean_spectrum(features) / state["scale"]
        return ExpertFeatures({"spectrum": spectrum}, features.quality.speech_seconds)

    def create_reference(self, state, clips):
        return {"spectrum": np.mean([clip.tensors["spectrum"] for clip in clips], axis=0)}

    def score_probe(self, state, references, probe):
        distances = np.linalg.norm(references["spectrum"] - probe.tensors["spectrum"], axis=1)
        return -np.log1p(distances)[None]


class SpectralSlopeEmbedder:
    fingerprint = "spectral-slope-1"

    def embed_audio(self, samples):
        filter_banks = FRONT_ENDS["3d-speaker"].compute_filter_banks(samples)
        return np.diff(filter_banks).mean(axis=0)


def compute_mean_spectrum(features):
    spectrum = features.streams["fine_mel"].values[features.streams["speech"].values].mean(axis=0)
    return np.diff(spectrum)


def synthesize_audio_clip(speaker, session):
    return Clip(audio=SyntheticSpeaker(speaker).synthesize_audio(TEXT, session), sample_rate=16_000)


def verify_own_and_other_claim(path, **options):
    for speaker, name in enumerate(["ada", "ben"]):
        clips = [synthesize_audio_clip(speaker, session) for session in range(3)]
        Gallery(path, **options).enroll(name, clips)
    gallery, probe = Gallery(path, **options), synthesize_audio_clip(0, 3)
    return [gallery.verify(name, probe, false_match_rate=0.25) for name in ("ada", "ben")]


def test_external_audio_expert_verifies_people_enrolled_without_video(tmp_path):
    # Format 1 reserved the name "checks".
    system = replace(DEFAULT_SYSTEM, name="custom", experts={"checks": MeanSpectrumExpert()})
    corpus = {
        f"p{speaker}": [
            TrainingUtterance(extract_features(synthesize_audio_clip(speaker, session)))
            for session in range(4)
        ]
        for speaker in range(10, 30)
    }
    background = train_background([corpus], [system], Workers(1))
    path = tmp_path / "gallery.db"
    own, other = verify_own_and_other_claim(path, system=system, background=background)
    assert (own.accepted, other.accepted) == (True, False)
    assert own.evidence["checks"].llr > other.evidence["checks"].llr
    assert {check.outcome for check in own.checks.values()} == {"skipped"}
    with pytest.raises(GalleryError, match="SystemConfig"):
        Gallery(path)


def test_external_speaker_embedder_verifies(tmp_path):
    path, networks = tmp_path / "gallery.db", Networks(speaker_embedder=SpectralSlopeEmbedder())
    own, other = verify_own_and_other_claim(path, models=networks)
    assert (own.accepted, other.accepted) == (True, False)
    assert Gallery(path, models=networks).pretrained
    with pytest.raises(ModelError, match="spectral-slo"):
        Gallery(path).identify(synthesize_audio_clip(0, 3))
