"""Closed-set and open-set identification metrics."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from talkprint.core.scores import Scores
from talkprint.errors import TalkprintError
from talkprint.metrics.verification import replace_failures_with_rejections, validate_rate


@dataclass(frozen=True, eq=False)
class Searches:
    """The outcome of each probe's gallery search, in the order of the probes' names.

    A metric raises TalkprintError if there are no probes of the kind (mated or non-mated) that
    it is computed over.

    Attributes:
        mated: (probes,) bool: whether the probe's speaker is in the gallery.
        ranks: (probes,) the 1-based rank of that speaker, who loses ties. Infinite if the probe
            is non-mated or a failure to acquire.
        top_scores: (probes,) the highest score, or -inf.
    """

    mated: np.ndarray
    ranks: np.ndarray
    top_scores: np.ndarray

    @classmethod
    def of(cls, scores: Scores) -> Self:
        """Group the trials of `scores` by probe.

        Raises:
            TalkprintError: `scores.probes` is None.
        """
        if scores.probes is None:
            raise TalkprintError("The scores name no probes. Use Kaldi's or bob's format.")
        probes, probe_count = scores.probes.codes, len(scores.probes.names)
        values, is_target = replace_failures_with_rejections(scores.values), scores.targets
        top_scores, mated_scores = np.full((2, probe_count), -np.inf)
        np.maximum.at(top_scores, probes, values)
        np.maximum.at(mated_scores, probes[is_target], values[is_target])
        outranks_mate = ~is_target & (values >= mated_scores[probes])
        ranks = 1 + np.bincount(probes[outranks_mate], minlength=probe_count)
        mated = np.bincount(probes[is_target], minlength=probe_count) > 0
        return cls(mated, np.where(mated_scores > -np.inf, ranks, np.inf), top_scores)

    def rank1(self) -> float:
        """Return the fraction of mated probes whose speaker ranks first."""
        return float(self.cmc(1)[0])

    def cmc(self, max_rank: int) -> np.ndarray:
        """Return the cumulative match characteristic (max_rank,) of the mated probes."""
        ranks = np.sort(self.ranks[self._select_probes(mated=True)])
        return np.searchsorted(ranks, np.arange(1, max_rank + 1), side="right") / ranks.size

    def fpir(self, threshold: float) -> float:
        """Return the fraction of non-mated probes whose top score reaches `threshold`."""
        return float(np.mean(self.top_scores[self._select_probes(mated=False)] >= threshold))

    def fnir(self, threshold: float) -> float:
        """Return the fraction of mated probes whose speaker is not first or below `threshold`."""
        is_missed = (self.ranks > 1) | (self.top_scores < threshold)
        return float(np.mean(is_missed[self._select_probes(mated=True)]))

    def fnir_at(self, fpir: float) -> float:
        """Return the lowest FNIR of any threshold whose FPIR is at most `fpir` (from 0 to 1)."""
        validate_rate("fpir", fpir)
        scores = np.sort(self.top_scores[self._select_probes(mated=False)])[::-1]
        exceeds_limit = np.arange(1, scores.size + 1) / scores.size > fpir
        return self.fnir(np.nextafter(scores[exceeds_limit].max(initial=-np.inf), np.inf))

    def _select_probes(self, *, mated: bool) -> np.ndarray:
        if not (mask := self.mated == mated).any():
            kind, location = ("mated", "in") if mated else ("non-mated", "outside")
            raise TalkprintError(
                f"There are no {kind} probes. Add probes of speakers {location} the gallery."
            )
        return mask
