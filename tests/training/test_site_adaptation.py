"""`talkprint train` adapting the shipped background to a site's own people."""

import pytest
from stub_networks import write_speaker_network

from talkprint import Clip, Entry, Gallery, GalleryError, ModelError
from talkprint.core.tensors import select_prefix, serialize_tensors
from talkprint.training.background import train_background
from talkprint.training.feature_cache import FeatureCache
from talkprint.training.plan import plan_training
from talkprint.training.utterances import prepare_corpus
from talkprint.workers import Workers


def adapt_background(synthesize_clip, system_names, models):
    """Return the plan, and the background adapted to six people without video."""
    clips = [(p, synthesize_clip(p, take)) for p in range(6) for take in range(2)]
    entries = [
        Entry(clip=Clip(audio=clip.audio, sample_rate=clip.sample_rate), id="", speaker=str(p))
        for p, clip in clips
    ]
    plan = plan_training(system_names, models, Workers(1), adapt=True)
    corpus, _ = prepare_corpus(entries, [], FeatureCache(config=plan.extraction), Workers(1))
    return plan, train_background([corpus], plan.systems, Workers(1), plan.base)


def test_adaptation_keeps_models_and_calibrates_only_exercised_experts(synthesize_clip):
    plan, background = adapt_background(synthesize_clip, [], None)
    assert serialize_tensors(background.experts) == serialize_tensors(plan.base.experts)
    before, after = (model.fusions["default"] for model in (plan.base, background))
    assert after["voice.impostor_std"] != before["voice.impostor_std"]
    lips = (serialize_tensors({"lips": select_prefix("lips", state)}) for state in (before, after))
    assert len(set(lips)) == 1


def test_adapted_pretrained_background_needs_its_networks(synthesize_clip, tmp_path):
    pytest.importorskip("onnxruntime")
    models = write_speaker_network(tmp_path / "models/a.onnx").parent
    _, background = adapt_background(synthesize_clip, [], models)
    gallery = Gallery(tmp_path / "site.db", background=background, models=models)
    for person in 6, 7:
        gallery.enroll(f"p{person}", synthesize_clip(person, 0))
    reopened = Gallery(gallery.path, background=background, models=models)
    assert reopened.identify(synthesize_clip(7, 1)).name == "p7"
    other_models = write_speaker_network(tmp_path / "other/a.onnx", scale=2).parent
    with pytest.raises(ModelError):
        Gallery(tmp_path / "other.db", background=background, models=other_models)
    Gallery(tmp_path / "shipped.db", models=models).enroll("p6", synthesize_clip(6, 0))
    with pytest.raises(GalleryError):
        Gallery(tmp_path / "shipped.db", background=background, models=models)


@pytest.mark.parametrize("system_names", [["wu-fixed"], ["default", "pretrained"]])
def test_only_one_calibrated_system_can_be_adapted(system_names):
    with pytest.raises(ModelError, match="--system"):
        plan_training(system_names, None, Workers(1), adapt=True)
