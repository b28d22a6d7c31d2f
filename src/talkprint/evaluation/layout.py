"""Concatenates the trials of all splits into flat arrays."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from talkprint.corpus import Entry, NameColumn, Scores
from talkprint.errors import CorpusError
from talkprint.evaluation.protocols import Split


class TrialLayout:
    """A search is one probe against one gallery. A trial is one search against one model.

    Args:
        non_mated_only: Whether only non-mated probes give non-target verification trials, as in
            Wark's protocol. Enrolled speakers still compete in identification.

    Attributes:
        search_indices: (trials,) the search of each trial.
        search_offsets: (searches,) the index of each search's first trial.
        speakers: (searches,) the speaker of each probe.
        mated: (searches,) bool: whether that speaker is in the gallery.
        targets: (trials,) bool.
        verification_mask: (trials,) bool: the trials that count in verification.

    Raises:
        CorpusError: There are no target trials, or no non-target trials.
    """

    def __init__(
        self, entries: Sequence[Entry], splits: Sequence[Split], *, non_mated_only: bool
    ) -> None:
        searches = [(split, probe) for split in splits for probe in split.probes]
        gallery_sizes = [len(split.enrollment) for split, _ in searches]
        self.search_indices = np.repeat(np.arange(len(searches)), gallery_sizes)
        self.search_offsets = np.cumsum([0, *gallery_sizes[:-1]])
        self.speakers = np.array([entries[probe].speaker for _, probe in searches], object)
        self.max_gallery_size = max(gallery_sizes)
        trials = [(split, probe, model) for split, probe in searches for model in split.enrollment]
        model_speakers = [
            str(entries[split.enrollment[model][0]].speaker) for split, _, model in trials
        ]
        self.targets = np.array(
            [
                split.labels.get(probe, entries[probe].speaker == model_speaker)
                for (split, probe, _), model_speaker in zip(trials, model_speakers, strict=True)
            ]
        )
        self.mated = np.bincount(self.search_indices, self.targets) > 0
        self.verification_mask = self.targets | ~(self.mated[self.search_indices] & non_mated_only)
        indices = np.flatnonzero(self.verification_mask)
        if not self.targets.any() or self.targets[indices].all():
            raise CorpusError(
                f"{self.targets.sum()} of {len(indices)} trials are targets. Error rates "
                "need both targets and non-targets: add speakers, clips or trials."
            )
        self._verification_labels = Scores(
            np.empty(0),
            self.targets[indices],
            NameColumn.from_names(entries[trials[i][1]].id for i in indices),
            NameColumn.from_names(self.speakers[self.search_indices[indices]]),
            NameColumn.from_names(trials[i][2] for i in indices),
            NameColumn.from_names(model_speakers[i] for i in indices),
        )

    def create_verification_scores(self, values: np.ndarray) -> Scores:
        """Select the verification trials from `values` (trials,), and attach their names."""
        return replace(self._verification_labels, values=values[self.verification_mask])

    def create_identification_scores(self, values: np.ndarray) -> Scores:
        """Label `values` (trials,) with each search as a separate probe."""
        return Scores(values, self.targets, NameColumn(self.search_indices, self.speakers.tolist()))
