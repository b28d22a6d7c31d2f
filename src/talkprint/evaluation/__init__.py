"""Evaluation of systems on a corpus: protocols, conditions, metrics and the report."""

from talkprint.evaluation.measures import Result
from talkprint.evaluation.protocols import Protocol, Split
from talkprint.evaluation.runner import Evaluation, evaluate

__all__ = ["Evaluation", "Protocol", "Result", "Split", "evaluate"]
