from collections import Counter

import pytest

from talkprint import CorpusError, Entry, TalkprintError
from talkprint.evaluation import Protocol
from talkprint.evaluation.layout import TrialLayout


def create_entries(speaker_count=10, sessions=("10", "2", "2", "3")):
    return [
        Entry(clip="", id=f"p{p}/{i}", speaker=f"p{p}", session=session)
        for p in range(speaker_count)
        for i, session in enumerate(sessions)
    ]


@pytest.mark.parametrize("name", ["session", "kfold", "impostors", "open-set"])
@pytest.mark.parametrize("size", [None, 1, 3])
def test_splits_are_disjoint_and_determined_by_seed(name, size):
    protocol, entries = Protocol(name, gallery_size=size), create_entries()
    splits = protocol.create_splits(entries, seed=1)
    for split in splits:
        assert set(split.enrollment_indices).isdisjoint(split.probes)
        assert all(
            entries[i].speaker == n for n, indices in split.enrollment.items() for i in indices
        )
    assert splits == protocol.create_splits(entries, seed=1)
    assert (splits == protocol.create_splits(entries, seed=2)) == (name == "session" and not size)


def test_sessions_are_in_natural_order():
    (split,) = Protocol().create_splits(create_entries(2))
    assert (split.enrollment, split.probes) == ({"p0": [1, 2], "p1": [5, 6]}, [0, 3, 4, 7])


def test_kfold_probes_each_clip_once_and_always_enrolls_single_clips():
    entries = [*create_entries(3, [None] * 7), Entry(clip="", id="x", speaker="single")]
    splits = Protocol(folds=5).create_splits(entries)
    assert len(splits) == 5
    assert sorted(i for split in splits for i in split.probes) == list(range(21))
    for split in splits:
        assert split.enrollment["single"] == [21]
        assert set(Counter(entries[i].speaker for i in split.probes).values()) <= {1, 2}


def test_impostors_protocol_takes_non_targets_from_7_of_37_speakers():
    entries = create_entries(37)
    (split,) = splits = Protocol("impostors").create_splits(entries)
    layout = TrialLayout(entries, splits, non_mated_only=True)
    scores = layout.create_verification_scores(layout.search_indices)
    assert len(split.enrollment) == 30
    assert (scores.targets.sum(), (~scores.targets).sum()) == (30 * 2, 7 * 2 * 30)
    speakers = scores.probe_speakers.tolist()
    assert [speaker in split.enrollment for speaker in speakers] == scores.targets.tolist()


def test_gallery_size_partitions_the_speakers():
    splits = Protocol(gallery_size=4).create_splits(create_entries())
    assert [len(split.enrollment) for split in splits] == [4, 4, 2]
    assert len({name for split in splits for name in split.enrollment}) == 10
    assert all(len(split.probes) == 20 for split in splits)


def test_trial_list_names_clips_or_speakers(tmp_path):
    (path := tmp_path / "trials").write_text("1 p0/0 p0/1\n0 p0/0 p1/0\n1 p1 p1/0\n")
    first, second = Protocol(trials=path).create_splits(create_entries(2))
    assert (first.enrollment, first.labels) == ({"p0/0": [0]}, {1: True, 4: False})
    assert (second.enrollment, second.probes) == ({"p1": [5, 6, 7]}, [4])
    path.write_text("1 p0/0 elsewhere\n")
    with pytest.raises(CorpusError, match="'elsewhere' is not in the corpus"):
        Protocol(trials=path).create_splits(create_entries(2))


@pytest.mark.parametrize(
    ("settings", "entries", "message"),
    [
        ({"name": "random"}, create_entries(), "--protocol must be one of session.*'random'"),
        ({"name": "trials"}, create_entries(), "--trials FILE"),
        ({"folds": 1}, create_entries(), "--folds must be at least 2, got 1"),
        ({"strangers": 0.5}, create_entries(), "--strangers"),
        ({"name": "session"}, create_entries(3, [None] * 2), "--protocol kfold"),
        ({}, create_entries(1), "at least 2 speakers, got 1"),
        ({}, create_entries(3, [None]), "at least 2 clips"),
        ({"gallery_size": 2}, create_entries(3, [None]), "at least 2 clips"),
    ],
)
def test_invalid_protocol_or_corpus_is_rejected(settings, entries, message):
    with pytest.raises(TalkprintError, match=message):
        Protocol(**settings).create_splits(entries)


def test_voxceleb_trial_list_matches_clips_with_another_suffix(tmp_path):
    ids = "id1/a.b/00001.mp4", "id1/c/00001.m4a", "id2/d/00001.mp4"
    entries = [Entry(clip="", id=entry_id, speaker=entry_id[:3]) for entry_id in ids]
    path = tmp_path / "veri_test2.txt"
    path.write_text("1 id1/a.b/00001.wav id1/c/00001.wav\n0 id1/a.b/00001.wav id2/d/00001\n")
    [split] = Protocol(trials=path).create_splits(entries)
    assert (split.enrollment_indices, split.labels) == ([0], {1: True, 2: False})
    entries.append(Entry(clip="", id="id1/c/00001.mp4", speaker="id1"))
    with pytest.raises(CorpusError, match="matches both"):
        Protocol(trials=path).create_splits(entries)
