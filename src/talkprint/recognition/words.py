"""The experts' word models: their vocabulary, and forced alignment."""

from collections.abc import Mapping, Sequence

from talkprint.core.results import WordSpan
from talkprint.core.tensors import Tensors
from talkprint.experts.base import Expert
from talkprint.experts.gmm_hmm import GmmHmmExpert
from talkprint.features import ClipFeatures

type ExpertStates = Mapping[str, tuple[Expert, Tensors]]


def find_unknown_words(experts: ExpertStates, words: Sequence[str]) -> list[str]:
    """Return the words that any expert needs a model of and has none, without duplicates."""
    unknown = (expert.find_unknown_words(state, words) for expert, state in experts.values())
    return list(dict.fromkeys(word for group in unknown for word in group)) if words else []


def align_words(experts: ExpertStates, features: ClipFeatures) -> dict[str, list[WordSpan]]:
    """Return the forced alignment by each expert that has models of all the words."""
    return {
        name: spans
        for name, (expert, state) in experts.items()
        if isinstance(expert, GmmHmmExpert) and (spans := expert.align_words(state, features))
    }
