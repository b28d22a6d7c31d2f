"""Digit strings joined from real recordings, with a synthetic face whose lips follow the audio."""

from functools import cache

import numpy as np

from talkprint import Clip, read_corpus
from talkprint.media import SAMPLE_RATE, read
from talkprint.synthetic.camera import simulate_camera
from talkprint.synthetic.face import Face

FRAME_RATE = 25
FRAME_SAMPLES = SAMPLE_RATE // FRAME_RATE


def read_samples(clip):
    return np.concatenate([block.samples for block in read(clip, video=False)])


@cache
def read_audiomnist(data_directory):
    return read_corpus(data_directory / "audiomnist")


def join_digits(data_directory, text, *, speaker_index=2, take=0):
    """Return samples of an `audiomnist` speaker saying `text`. Indices 2, 5, 8... are held out."""
    entries = read_audiomnist(data_directory)
    speaker = sorted({entry.speaker for entry in entries})[speaker_index]
    words = [
        read_samples([e for e in entries if (e.speaker, e.text) == (speaker, word)][take].clip)
        for word in text.split()
    ]
    samples = np.pad(np.concatenate(words), SAMPLE_RATE // 4)
    samples += np.random.default_rng(take).normal(0, samples.std() / 100, len(samples))
    return 0.5 * samples / np.abs(samples).max()


def animate_face(samples, seed):
    """Return a clip whose mouth opens with the first formant and spreads with the second."""
    frames = samples[: len(samples) // FRAME_SAMPLES * FRAME_SAMPLES].reshape(-1, FRAME_SAMPLES)
    power = np.abs(np.fft.rfft(frames * np.hanning(FRAME_SAMPLES))) ** 2
    low, high = power[:, 16:52].sum(axis=1), power[:, 64:120].sum(axis=1)  # 25 Hz a bin
    openings = ((low + high) / (low + high).max()) ** 0.25
    roundings = np.tanh(np.log(low / high) / 3 - 1) * openings
    face = Face(np.random.default_rng(0), darkness=0.3)
    images = map(face.render_frame, openings, roundings, strict=True)
    times = (np.arange(len(frames)) + 0.5) / FRAME_RATE
    video = simulate_camera(images, times, np.random.default_rng(seed))
    return Clip(audio=frames.ravel(), sample_rate=SAMPLE_RATE, frames=video, frame_rate=FRAME_RATE)
