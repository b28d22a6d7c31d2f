"""References stacked by expert, so that a probe is scored against all of them at once."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from talkprint.core.templates import ExpertFeatures, Reference
from talkprint.core.tensors import Tensors, stack_tensors
from talkprint.experts.base import Expert
from talkprint.scoring.fusion import ComparisonScores

MAX_COHORT_SIZE = 64
"""A gallery's cohort is its first people. They compete with every claim, and adapt the experts."""


@dataclass(frozen=True, eq=False)
class ReferenceStack:
    """One expert's references of N people."""

    indices: np.ndarray
    """(N,): the people's indices in `ReferenceSet.names`."""
    tensors: Tensors
    quality: np.ndarray
    """(N, K + 1)."""


@dataclass(frozen=True, eq=False)
class ReferenceSet:
    """The references of P people, the cohort first."""

    names: Sequence[str]
    stacks: Mapping[str, ReferenceStack]
    """By expert name."""

    @classmethod
    def from_references(cls, references: Mapping[str, Reference]) -> Self:
        people, stacks = list(references.values()), {}
        for name in {name for person in people for name in person.experts}:
            indices = [index for index, person in enumerate(people) if name in person.experts]
            experts = [people[index].experts[name] for index in indices]
            stacks[name] = ReferenceStack(
                indices=np.array(indices),
                tensors=stack_tensors([expert.tensors for expert in experts]),
                quality=np.array([expert.quality for expert in experts]),
            )
        return cls(list(references), stacks)

    def list_expert_names(self, person_index: int) -> list[str]:
        """Return the experts that have a reference of this person."""
        return [name for name, stack in self.stacks.items() if person_index in stack.indices]

    def score_expert(
        self, expert_name: str, expert: Expert, state: Tensors, probe: ExpertFeatures
    ) -> ComparisonScores:
        """Compare one expert's features with everyone, with NaN where it has no reference."""
        stack = self.stacks[expert_name]
        window_scores = expert.score_probe(state, stack.tensors, probe)
        quality = expert.compute_trial_quality(stack.tensors, stack.quality, probe)
        failure_rates = np.asarray(expert.estimate_failure_rates(stack.tensors, probe))
        z_margins = expert.estimate_z_margins(state, stack.tensors, stack.quality, probe)
        return ComparisonScores(
            window_scores=self._scatter_rows(stack, window_scores.T).T,
            quality=self._scatter_rows(stack, quality),
            failure_rates=self._scatter_rows(stack, failure_rates),
            window_quality=probe.window_quality,
            z_margins=self._scatter_rows(stack, np.asarray(z_margins)),
        )

    def _scatter_rows(self, stack: ReferenceStack, rows: np.ndarray) -> np.ndarray:
        result = np.full((len(self.names), *rows.shape[1:]), np.nan)
        result[stack.indices] = rows
        return result
