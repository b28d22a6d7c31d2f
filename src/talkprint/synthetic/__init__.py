"""Synthetic speakers for the demo and the tests. They are no evidence of accuracy on real data."""

from talkprint.synthetic.speaker import SyntheticSpeaker

__all__ = ["SyntheticSpeaker"]
