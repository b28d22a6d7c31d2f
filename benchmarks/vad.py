"""How often each voice activity detector finds speech, in speech and in other sounds.

Usage: python benchmarks/vad.py [DIRECTORY...]
Each DIRECTORY holds recordings without speech, of which the first minute is cut into 5 s clips.
"""

import sys
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
from common import TIMIT, parse_conditions, print_markdown
from paths import DATA, MODELS

from talkprint import read_corpus
from talkprint.features import ExtractionConfig
from talkprint.features.chunks import extract_audio_features
from talkprint.inference.networks import find_networks
from talkprint.media import SAMPLE_RATE, read

CLIP_COUNT = 44
MAX_BLOCK_COUNT = 12
CORPORA = "wild-video", "wild-voices", "crema-d/probe.csv", "call-digits", "fsdd", "audiomnist"
CONDITIONS = "clean", "white@0", "white@-10", "babble@0", "babble@-10"


def read_corpus_clips(corpus):
    entries = read_corpus(DATA / corpus)
    indices = np.random.default_rng(0).permutation(len(entries))[:CLIP_COUNT]
    return [list(read(entries[index].clip, video=False)) for index in indices]


def read_directory_clips(directory):
    paths = sorted(path for path in directory.iterdir() if path.suffix != ".txt")
    recordings = (list(read(path, video=False))[:MAX_BLOCK_COUNT] for path in paths)
    blocks = [block for recording in recordings for block in recording]
    return [[replace(block, time=0)] for block in blocks if len(block.samples) > SAMPLE_RATE / 4]


def generate_clip_sets():
    clips, rng = read_corpus_clips("deepfake-timit"), np.random.default_rng(0)
    for condition in parse_conditions(*CONDITIONS):
        yield f"{TIMIT}, {condition.label}", [list(condition(clip, rng)) for clip in clips]
    for corpus in CORPORA:
        yield corpus, read_corpus_clips(corpus)
    for directory in DATA / "noise", *map(Path, sys.argv[1:]):
        yield f"No speech: {directory.name}", read_directory_clips(directory)


def measure_detector(clips, segmenter):
    """Return the clips with speech, the percentage of time marked, and CPU ms per second."""
    config, start = ExtractionConfig(frozenset(), segmenter=segmenter), time.process_time()
    results = [extract_audio_features(clip, config) for clip in clips]
    cpu_seconds = time.process_time() - start
    seconds = sum(len(block.samples) for clip in clips for block in clip) / SAMPLE_RATE
    speech_seconds = [quality.speech_seconds for _, quality, failure in results if not failure]
    percentage, cost = 100 * sum(speech_seconds) / seconds, 1000 * cpu_seconds / seconds
    return f"{len(speech_seconds)} / {percentage:.0f} % / {cost:.1f}"


if __name__ == "__main__":
    segmenters = None, find_networks(MODELS).segmenter
    print_markdown(
        "Clips with speech / time marked as speech / CPU ms of audio extraction per second.",
        ["Audio", "Clips", "Built-in", "Segmentation network"],
        (
            [label, len(clips), *(measure_detector(clips, segmenter) for segmenter in segmenters)]
            for label, clips in generate_clip_sets()
        ),
    )
