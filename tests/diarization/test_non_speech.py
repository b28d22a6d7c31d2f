import numpy as np

from talkprint import Clip, diarize
from talkprint.media import SAMPLE_RATE, read


def test_pulsed_tones_are_not_a_speaker(data_directory, model_directory):
    times = np.arange(5 * SAMPLE_RATE) / SAMPLE_RATE
    tones = 0.1 * np.sin(2 * np.pi * np.outer([440, 554], times)).sum(axis=0) * (times % 0.5 < 0.3)
    blocks = read(data_directory / "deepfake-timit/faks0/sa1.avi", video=False)
    speech = np.concatenate([block.samples for block in blocks])
    alone, before_speech = (
        diarize(Clip(audio=audio, sample_rate=SAMPLE_RATE), models=model_directory, cache=False)
        for audio in (tones, np.concatenate([tones, speech]))
    )
    assert alone.turns == ()
    assert len(before_speech.speakers) == 1
    assert before_speech.turns[0].start > 4.5
