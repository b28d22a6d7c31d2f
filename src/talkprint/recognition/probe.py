"""The features of a clip that is to be verified or identified."""

from collections.abc import Mapping
from dataclasses import dataclass

from talkprint.core.results import PromptCheck
from talkprint.core.templates import ExpertFeatures
from talkprint.features import ClipFeatures
from talkprint.pad import PadFeatures


@dataclass(frozen=True, eq=False)
class ProbeFeatures:
    """If the prompt passed, every field describes only the span in which it is said."""

    clip: ClipFeatures
    """Scoring reads its name, quality, failures and words. Its streams may be dropped."""
    experts: Mapping[str, ExpertFeatures]
    """By expert name, for the experts that did not abstain."""
    pad: PadFeatures
    prompt: PromptCheck
    hidden_word_count: int = 0
    """The words of the prompt that have no lips under them."""
    on_camera_experts: Mapping[str, ExpertFeatures] | None = None
    """`experts` without the speech that has no lips under it, or None if there is little."""
