import shutil
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from talkprint import Gallery, ModelError, TalkprintError, read_corpus
from talkprint.degradations import CLEAN, parse_condition
from talkprint.evaluation import Protocol, evaluate, probing
from talkprint.recognition import RecognitionPipeline
from talkprint.recognition.systems import BUILT_IN_SYSTEMS, load_background
from talkprint.workers import Workers


@pytest.fixture
def extractions(monkeypatch):
    """(clip name, words, features) for every result of an expert's extraction."""
    records, extract_features = [], RecognitionPipeline.extract_expert_features

    def record_call(self, features, **options):
        experts = extract_features(self, features, **options)
        records.extend((features.name, features.words, result) for result in experts.values())
        return experts

    monkeypatch.setattr(RecognitionPipeline, "extract_expert_features", record_call)
    return records


@pytest.fixture(scope="module")
def precomputed_entries(tmp_path_factory):
    """Random features of six speakers, with three repetitions of two words each."""
    directory, rng = tmp_path_factory.mktemp("features"), np.random.default_rng(0)
    for speaker in range(6):
        center = rng.normal(size=6)
        keys = "a1", "a2", "a3", "b1", "b2", "b3"
        utterances = {f"{key}_mfcc": center + rng.normal(size=(150, 6)) for key in keys}
        np.savez(directory / f"p{speaker}.npz", **utterances)
    return read_corpus(directory)


@pytest.mark.parametrize("system", ["default", "wark-static"])
def test_scores_and_decisions_match_gallery(entries, cache, tmp_path, system):
    # A gallery scores only the span of a prompt, and `evaluate` the whole clip of a transcript.
    entries = [replace(entry, text=None) if entry.session == "2" else entry for entry in entries]
    fused, *expert_results = evaluate(entries, systems=[system], cache=cache).results
    gallery = Gallery(tmp_path / "gallery.db", system=system)
    gallery.enroll_all([entry for entry in entries if entry.session == "1"], force=True)
    probes, names = [e for e in entries if e.session == "2"], fused.scores.models.names
    identifications = list(gallery.identify_all(probes))
    llr = [
        [{c.name: c.llr for c in result.ranking}[name] for name in names]
        for result in identifications
    ]
    np.testing.assert_allclose(fused.scores.values, np.ravel(llr), atol=1e-6)
    claims = list(gallery.verify_all(probes))
    for result in expert_results:
        expected = [claim.evidence[result.part].llr for claim in claims]
        np.testing.assert_allclose(result.scores.values[result.scores.targets], expected, atol=1e-6)
    assert fused.verdicts["true_accepts"].count == sum(claim.accepted for claim in claims)
    correct_count = sum(
        result.name == probe.speaker for result, probe in zip(identifications, probes, strict=True)
    )
    assert fused.verdicts["matched"].count == correct_count


@pytest.mark.parametrize(
    "protocol",
    [Protocol("kfold", folds=2), Protocol("impostors"), Protocol(gallery_size=2)],
    ids=str,
)
def test_adaptation_uses_only_the_split_enrollment_clips(
    entries, cache, extractions, monkeypatch, protocol
):
    fitted_clips, fit_adaptation = [], RecognitionPipeline.fit_adaptation

    def record_call(self, people, **options):
        if not options:  # else it is the gallery's own held-out trial
            clips = {id(features): name for name, _, features in extractions}
            fitted_clips.append(
                {
                    clips[id(expert)]
                    for person_clips in people.values()
                    for clip in person_clips
                    for expert in clip.experts.values()
                }
            )
        return fit_adaptation(self, people, **options)

    monkeypatch.setattr(RecognitionPipeline, "fit_adaptation", record_call)
    evaluate(entries, protocol=protocol, cache=cache, workers=Workers(1))
    for split, clips in zip(protocol.create_splits(entries), fitted_clips, strict=True):
        assert clips == {str(entries[i].clip) for i in split.enrollment_indices}
        assert clips.isdisjoint(str(entries[i].clip) for i in split.probes)


def test_scores_are_independent_of_other_probes_with_own_background(precomputed_entries):
    protocol = Protocol("impostors")
    (split,) = protocol.create_splits(precomputed_entries)
    unchanged_indices = {*split.enrollment_indices, split.probes[0]}
    swapped = [
        e if i in unchanged_indices else replace(e, clip=precomputed_entries[-1].clip)
        for i, e in enumerate(precomputed_entries)
    ]
    first, second = (
        evaluate(e, protocol=protocol).results[0].scores for e in (precomputed_entries, swapped)
    )
    unchanged = first.probes.codes == 0
    np.testing.assert_array_equal(first.values[unchanged], second.values[unchanged])
    assert not np.allclose(first.values[~unchanged], second.values[~unchanged])


def test_duplicate_of_probe_is_not_enrolled(entries, cache, extractions, tmp_path):
    copy = Path(shutil.copy(entries[2].clip, tmp_path / "copy.mp4"))
    evaluation = evaluate([*entries, replace(entries[0], clip=copy, id="copy")], cache=cache)
    assert "copy: it is the same recording as the probe 0-2.mp4" in evaluation.problems[0]
    assert str(copy) not in {name for name, _, _ in extractions}


def test_each_clip_is_extracted_once_for_all_systems_and_galleries(
    entries, cache, extractions, monkeypatch
):
    monkeypatch.setitem(BUILT_IN_SYSTEMS, "twin", replace(BUILT_IN_SYSTEMS["default"], name="twin"))
    monkeypatch.setattr(probing, "GALLERY_BATCH_SIZE", 1)
    background = load_background()
    options = {
        "background": replace(
            background, fusions={**background.fusions, "twin": background.fusions["default"]}
        ),
        "cache": cache,
    }
    evaluate(entries, protocol=Protocol(gallery_size=2), systems=["default", "twin"], **options)
    counts = Counter(name for name, _, _ in extractions)
    assert list(counts.values()) == [len(BUILT_IN_SYSTEMS["default"].experts)] * len(entries)
    assert {words for _, words, _ in extractions} == {("four", "seven", "one")}


def test_unusable_clips_are_reported_and_count_as_errors(entries, cache, tmp_path):
    (corrupt_path := tmp_path / "corrupt.mp4").write_text("no video")
    # The first speaker's probe, and both enrollment clips of the second.
    unusable_paths = {2: corrupt_path, 3: tmp_path / "missing-1.mp4", 4: tmp_path / "missing-2.mp4"}
    corpus_entries = [replace(e, clip=unusable_paths.get(i, e.clip)) for i, e in enumerate(entries)]
    no_streams = parse_condition("no-sound+no-picture")
    evaluation = evaluate(corpus_entries, conditions=[CLEAN, no_streams], cache=cache)
    assert all(
        any(path.name in text for text in evaluation.problems) for path in unusable_paths.values()
    )
    clean, empty = (result for result in evaluation.results if result.part == "fused")
    assert (clean.summary.trials, clean.summary.failures) == (16, 4 + 4 - 1)
    assert (clean.summary.identification.probes, clean.summary.identification.errors) == (4, 2)
    assert clean.verdicts["genuine_failed"].count == 2
    assert {speaker.name for speaker in clean.speakers[:2]} == {e.speaker for e in entries[:6]}
    assert (empty.summary.eer, empty.summary.identification.rank1) == (0.5, 0)


def test_each_small_gallery_is_searched_separately(entries, cache):
    fused = evaluate(entries, protocol=Protocol(gallery_size=1), cache=cache).results[0]
    summary = fused.summary.identification
    assert (summary.probes, summary.strangers, summary.cmc) == (4, 12, [1])
    assert fused.verdicts["strangers_matched"].of == fused.verdicts["false_accepts"].of == 12


def test_missing_models_are_reported_before_any_clip_is_read(entries, cache, extractions, tmp_path):
    with pytest.raises(ModelError, match="no such directory"):
        evaluate(entries, systems=["default", "pretrained"], models=tmp_path / "gone", cache=cache)
    assert not extractions


def test_noise_is_determined_by_seed(entries, cache):
    options = {"conditions": [parse_condition("white@15")], "cache": cache}
    first, repeated, other = (evaluate(entries, seed=seed, **options) for seed in (1, 1, 2))
    assert first.as_dict() == repeated.as_dict()
    assert not np.array_equal(first.results[0].scores.values, other.results[0].scores.values)


def test_precomputed_features_train_their_own_background(precomputed_entries):
    evaluation = evaluate(precomputed_entries)
    assert evaluation.settings["own_background"]
    assert [result.part for result in evaluation.results] == ["fused", "voice"]
    assert evaluation.results[0].summary.identification.errors == 0
    with pytest.raises(ModelError, match=r"Only the papers' systems.*wark-static"):
        evaluate(precomputed_entries, systems=["default"])
    with pytest.raises(TalkprintError, match="cannot be degraded"):
        evaluate(precomputed_entries, conditions=[parse_condition("white@0")])
