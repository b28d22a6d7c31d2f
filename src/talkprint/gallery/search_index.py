"""The compact templates by which a large gallery is shortlisted.

They are scored and fused as references are, so the first pass ranks almost as the second does.
"""

import numpy as np

from talkprint.core.templates import ExpertReference, Reference
from talkprint.core.tensors import CorruptDataError
from talkprint.experts.base import Expert
from talkprint.recognition import RecognitionPipeline, ReferenceSet
from talkprint.recognition.references import ReferenceStack
from talkprint.storage import Transaction


def create_compact_templates(
    pipeline: RecognitionPipeline, reference: Reference
) -> dict[str, np.ndarray]:
    """Return one flat vector for each expert that has a compact template."""
    return {
        name: np.concatenate([field.ravel() for field in fields], dtype=np.float32)
        for name, expert_reference in reference.experts.items()
        if (fields := _list_fields(pipeline.system.experts[name], expert_reference))
    }


def load_search_index(
    transaction: Transaction, pipeline: RecognitionPipeline
) -> ReferenceSet | None:
    """Return everyone's compact templates, or None if the system's experts create none."""
    names, stacks = transaction.list_names(), {}
    index_by_name = {name: index for index, name in enumerate(names)}
    for expert_name, (expert, _) in pipeline.experts.items():
        people, templates = transaction.get_compact_templates(expert_name)
        if not people:
            continue
        example = transaction.get_reference(people[0]).experts[expert_name]
        fields = _list_fields(expert, example)
        ends = np.cumsum([field.size for field in fields])
        if templates.shape[1] != ends[-1]:
            raise CorruptDataError(
                f"compact templates have {templates.shape[1]} values, not {ends[-1]}"
            )
        *tensors, quality = (
            columns.reshape(len(people), *field.shape)
            for columns, field in zip(np.split(templates, ends[:-1], axis=1), fields, strict=True)
        )
        keys = expert.create_compact_template(example.tensors)
        indices = np.array([index_by_name[name] for name in people])
        stacks[expert_name] = ReferenceStack(
            indices, dict(zip(keys, tensors, strict=True)), quality
        )
    return ReferenceSet(names, stacks) if stacks else None


def _list_fields(expert: Expert, reference: ExpertReference) -> list[np.ndarray]:
    tensors = expert.create_compact_template(reference.tensors)
    return [*tensors.values(), reference.quality] if tensors else []
