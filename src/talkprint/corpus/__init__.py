"""Readers and writers for corpora, trial lists and score files."""

from talkprint.core.scores import NameColumn, Scores
from talkprint.corpus.directories import find_clips, read_corpus
from talkprint.corpus.entry import Entry
from talkprint.corpus.score_files import ScoreFormat, read_scores, write_scores
from talkprint.corpus.trials import Trial, read_trials

__all__ = [
    "Entry",
    "NameColumn",
    "ScoreFormat",
    "Scores",
    "Trial",
    "find_clips",
    "read_corpus",
    "read_scores",
    "read_trials",
    "write_scores",
]
