"""Truncated and bit-flipped files give a valid result, or an error that names the file."""

import json

import numpy as np
import pytest
from faults.corruption import write_corrupted_copies
from media.oversized_files import LONG_FILE_WRITERS
from media_forms import FORMS

from talkprint import Clip, ClipError, CorpusError, Gallery, GalleryError, ModelError, read_corpus
from talkprint.corpus import read_scores, read_trials
from talkprint.degradations import CLEAN
from talkprint.media import FeatureArrays, read, reading, write_video
from talkprint.media.archive import list_utterances
from talkprint.recognition.systems import SHIPPED_BACKGROUND_PATH, load_background
from talkprint.training.feature_cache import FeatureCache

KALDI_TABLES = {
    "wav.scp": "r1 a/1.wav\nr2 b/2.wav\n",
    "utt2spk": "u1 ada\nu2 ben\n",
    "segments": "u1 r1 0.5 2.25\nu2 r2 1e1 -1\n",
    "text": "u1 four seven\nu2 nine\n",
}


def collect_results(function, paths, error_type, expected_name=None):
    """Return the results of the copies that `function` accepts. Its errors must name the file."""
    results = []
    for path in paths:
        try:
            results.append(function(path))
        except error_type as error:
            assert str(expected_name or path) in str(error)
    return results


@pytest.mark.parametrize("form", list(FORMS)[::5])
def test_corrupt_media_never_matches_another_person(enrolled_gallery, write_clip, tmp_path, form):
    source = FORMS[form](write_clip(0, 3), tmp_path)
    paths = write_corrupted_copies(source.read_bytes(), tmp_path / "corrupt", 9)
    results = collect_results(enrolled_gallery.identify, paths, ClipError)
    assert "ada" in [result.ranking[0].name for result in results]
    for result in results:
        assert json.loads(json.dumps(result.as_dict(), allow_nan=False))["name"] in ("ada", None)


@pytest.mark.parametrize("form", LONG_FILE_WRITERS)
def test_corrupt_prescanned_media_has_finite_times(synthesize_clip, form, tmp_path, monkeypatch):
    clip = synthesize_clip(0, 3)
    write_video(tmp_path / "a.mp4", clip.frames[:25, ::8, ::8], 25, clip.audio[:16_000])
    source = LONG_FILE_WRITERS[form](tmp_path / "a.mp4", tmp_path, 6)
    monkeypatch.setattr(reading, "needs_prescan", lambda seconds, fraction: True)
    paths = write_corrupted_copies(source.read_bytes(), tmp_path / "corrupt", 30)
    results = collect_results(lambda path: [event.time for event in read(path)], paths, ClipError)
    times = np.concatenate(results)
    assert len(times)
    assert np.isfinite(times).all()


@pytest.mark.parametrize(
    ("count_rows", "text"),
    [
        (
            lambda path: len(read_corpus(path)),
            "path,speaker,session,text\n" + 'a/1.mp4,Zoë,1,"4, 7"\nb.mov,007,2,\n' * 3,
        ),
        (lambda path: len(read_trials(path)), "1 id1/a.wav id1/b.wav\n0 id1/a.wav id2/c.wav\n" * 3),
        (lambda path: len(read_trials(path)), "ada u1 target\nben u1 nontarget\n" * 3),
        (lambda path: len(read_scores(path).values), "1 0.5\n-1 -2e-3\n1 nan\n" * 2),
    ],
    ids=["manifest", "voxceleb", "kaldi", "scores"],
)
def test_corrupt_list_is_never_empty_or_longer(tmp_path, count_rows, text):
    paths = write_corrupted_copies(text.encode(), tmp_path / "list.csv", 300)
    row_counts = collect_results(count_rows, paths, CorpusError)
    assert 0 < len(row_counts) < 300
    assert 1 <= min(row_counts) <= max(row_counts) <= 6


@pytest.mark.parametrize("name", KALDI_TABLES)
def test_corrupt_kaldi_table_gives_complete_entries(tmp_path, name):
    for table, text in KALDI_TABLES.items():
        (tmp_path / table).write_text(text)
    paths = write_corrupted_copies(KALDI_TABLES[name].encode(), tmp_path / name, 150, max_flips=4)
    corpora = collect_results(lambda _: read_corpus(tmp_path), paths, CorpusError, tmp_path)
    assert 0 < len(corpora) < 150
    assert {len(entries) for entries in corpora} <= {1, 2}
    assert all(entry.speaker for entries in corpora for entry in entries)


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_corrupt_feature_archive_never_gives_other_values(tmp_path, save):
    def load_arrays(path):
        return [FeatureArrays(path, prefix).load() for prefix in list_utterances(path)]

    rng = np.random.default_rng(0)
    # The first array is longer than one read, so that NumPy parses its header before any checksum.
    save(tmp_path / "a.npz", a_mfcc=rng.random((400, 13)), a_lips=rng.random((5, 2)))
    (expected,), content = load_arrays(tmp_path / "a.npz"), (tmp_path / "a.npz").read_bytes()
    paths = write_corrupted_copies(content, tmp_path / "b.npz", 450, header_bytes=200, max_flips=3)
    results = collect_results(load_arrays, paths, ClipError)
    assert 0 < len(results) < 450
    for arrays in (arrays for utterances in results for arrays in utterances):
        np.testing.assert_equal(arrays, {key: expected[key] for key in arrays})


def test_corrupt_cache_entry_is_recomputed(synthesize_clip, tmp_path):
    cache, clip = (
        FeatureCache(tmp_path),
        Clip(audio=synthesize_clip(0, 3).audio, sample_rate=16_000),
    )
    expected = cache.get_features(clip, CLEAN).quality
    path = max(tmp_path.iterdir(), key=lambda path: path.stat().st_size)
    content = path.read_bytes()
    for _ in write_corrupted_copies(content, path, 9):
        assert cache.get_features(clip, CLEAN).quality == expected
        assert path.read_bytes() == content


def test_corrupt_background_is_refused(tmp_path):
    paths = write_corrupted_copies(SHIPPED_BACKGROUND_PATH.read_bytes(), tmp_path / "corrupt", 30)
    assert collect_results(load_background, paths, ModelError) == []


def test_corrupt_gallery_gives_same_ranking_or_error_and_is_unchanged(
    enrolled_gallery, synthesize_clip, tmp_path
):
    def rank_people(path):
        content = path.read_bytes()
        try:
            return Gallery(path).identify(clip).ranking
        finally:
            assert path.read_bytes() == content

    clip, content = (
        Clip(audio=synthesize_clip(0, 3).audio, sample_rate=16_000),
        enrolled_gallery.path.read_bytes(),
    )
    paths = write_corrupted_copies(content, tmp_path / "corrupt.db", 90, header_bytes=32_768)
    rankings = collect_results(rank_people, paths, GalleryError)
    assert 0 < len(rankings) < 60
    assert set(rankings) == {enrolled_gallery.identify(clip).ranking}
