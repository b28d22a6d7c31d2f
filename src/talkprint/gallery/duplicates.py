"""Finds an enrolled person who is being enrolled again under another name."""

from collections.abc import Sequence

import numpy as np

from talkprint.core.templates import EnrollmentFeatures, ExpertReference, Reference
from talkprint.gallery.loader import load_references
from talkprint.recognition import RecognitionPipeline, ReferenceSet
from talkprint.recognition.enrollment import EnrollmentValidator
from talkprint.storage import Transaction

BLOCK_SIZE = 256  # people; only the last block is stacked again when a person is added
SHORTLIST_SIZE = 4


class DuplicateSearch:
    """Searches the people of `index` and those added since, within one write transaction."""

    def __init__(
        self, transaction: Transaction, pipeline: RecognitionPipeline, index: ReferenceSet
    ) -> None:
        self.pipeline, self._transaction = pipeline, transaction
        self._blocks, self._last_block = [index], dict[str, Reference]()

    def add_person(self, name: str) -> None:
        """Include a person whose reference has just been stored."""
        experts = {
            expert_name: ExpertReference(template, expert.quality)
            for expert_name, expert in self._transaction.get_reference(name).experts.items()
            if (
                template := self.pipeline.system.experts[expert_name].create_compact_template(
                    expert.tensors
                )
            )
        }
        self._last_block[name] = Reference(experts)
        if len(self._last_block) == BLOCK_SIZE:
            self._blocks.append(ReferenceSet.from_references(self._last_block))
            self._last_block = {}

    def find_person(
        self, validator: EnrollmentValidator, clips: Sequence[EnrollmentFeatures]
    ) -> str | None:
        """Shortlist by compact templates, and return whom the full references confirm."""
        blocks = [*self._blocks, ReferenceSet.from_references(self._last_block)]
        if not (names := [name for block in blocks for name in block.names]):
            return None
        llrs = np.concatenate([validator.score_duplicates(clips, b) for b in blocks if b.names])
        shortlist = [names[i] for i in np.argsort(-llrs)[:SHORTLIST_SIZE] if llrs[i] > 0]
        if not shortlist:
            return None
        references = load_references(self._transaction, shortlist)
        return validator.find_duplicate(clips, references, len(names))
