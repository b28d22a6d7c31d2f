from dataclasses import replace

import numpy as np
import pytest
from diarization.stub_models import ToneEmbedder, ToneSegmenter

from talkprint import read_corpus
from talkprint.diarization import DiarizationConfig, DiarizationPipeline
from talkprint.inference.networks import Networks
from talkprint.media import SAMPLE_RATE, read
from talkprint.recognition import RecognitionPipeline
from talkprint.recognition.systems import DEFAULT_SYSTEM, load_background


@pytest.fixture(scope="session")
def builtin_recognition():
    return RecognitionPipeline(DEFAULT_SYSTEM, load_background())


@pytest.fixture
def tone_pipeline(builtin_recognition):
    networks = Networks(segmenter=ToneSegmenter(), speaker_embedder=ToneEmbedder())
    system = replace(DEFAULT_SYSTEM, networks=networks)
    config = DiarizationConfig(confirms_speech=False)  # the stubs treat tones as speech
    return DiarizationPipeline(replace(builtin_recognition, system=system), config=config)


@pytest.fixture(scope="session")
def voices(data_directory):
    """At most 24 s of each of seven LibriSpeech speakers, at one level."""
    entries = [
        entry for entry in read_corpus(data_directory / "voices") if "libri" in entry.speaker
    ]
    voices = []
    for name in list(dict.fromkeys(entry.speaker for entry in entries))[:7]:
        clips = [entry.clip for entry in entries if entry.speaker == name]
        samples = np.concatenate([block.samples for clip in clips for block in read(clip)])
        voices.append(samples[: 24 * SAMPLE_RATE] * (0.05 / samples.std()))
    return voices
