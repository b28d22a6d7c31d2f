import cv2
import numpy as np
import pytest

from talkprint.media import SAMPLE_RATE, VideoFrame
from talkprint.synthetic import SyntheticSpeaker
from talkprint.synthetic.articulation import articulate, pronounce
from talkprint.synthetic.face import Face

WORDS = "four seven one nine two six"


def test_clip_is_determined_by_seed():
    first, repeated, other = (
        SyntheticSpeaker(3).synthesize_clip("hello there", seed) for seed in (0, 0, 1)
    )
    assert np.array_equal(first.audio, repeated.audio)
    assert np.array_equal(first.frames, repeated.frames)
    assert not np.array_equal(first.audio[:9000], other.audio[:9000])
    assert not np.array_equal(first.frames[0], other.frames[0])


@pytest.mark.parametrize(("words", "seconds"), [(WORDS, 3.1), ("", 0.65), ("žluťoučký", 1.1)])
def test_audio_and_video_have_equal_duration(words, seconds):
    clip = SyntheticSpeaker(0).synthesize_clip(words, 0)
    assert clip.frames.shape[1:] == (240, 320, 3)
    assert (
        len(clip.audio) / SAMPLE_RATE == len(clip.frames) / 25 == pytest.approx(seconds, rel=0.25)
    )
    assert np.abs(clip.audio).max() < 1


def test_digits_have_distinct_pronunciations():
    digits = ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"]
    assert len({tuple(pronounce(digit)) for digit in digits}) == 10
    assert pronounce("Four") == pronounce("four")


@pytest.mark.parametrize("cascade", ["alt2", "default"])
def test_haar_cascades_detect_every_speaker(cascade):
    detector = cv2.CascadeClassifier(
        f"{cv2.data.haarcascades}haarcascade_frontalface_{cascade}.xml"
    )
    for seed in range(8):
        gray = VideoFrame.from_array(
            0, SyntheticSpeaker(seed).synthesize_clip("", seed).frames[0]
        ).grey(160)
        assert len(detector.detectMultiScale(gray, 1.2, 5, minSize=(45, 45))) == 1


def test_mouth_is_open_for_vowels_and_closed_in_silence():
    speech = articulate(WORDS, 1, np.random.default_rng(0))
    times = np.arange(0, speech.duration, 0.01)
    opening = speech.at("opening", times)
    assert opening[speech.at("voicing", times) > 0.99].min() > 0.3
    assert opening[0] == opening[-1] == 0
    face = Face(np.random.default_rng(0), darkness=0.2)
    closed_area, open_area = (
        (face.render_frame(amount, 0)[145:185, 140:180, 0] < 70).sum() for amount in (0, 1)
    )
    assert open_area > closed_area + 100


def test_spectra_differ_more_between_speakers_than_between_utterances():
    def compute_spectrum(speaker, seed):
        audio = SyntheticSpeaker(speaker).synthesize_clip("four seven one", seed).audio
        power = np.abs(np.fft.rfft(audio.reshape(-1, 320) * np.hanning(320))) ** 2
        level = np.log(power.mean(axis=0)[1:80])
        return level - level.mean()

    first, second = (
        np.array([compute_spectrum(speaker, seed) for speaker in range(5)]) for seed in (0, 1)
    )
    assert list(np.linalg.norm(first[:, None] - second, axis=2).argmin(axis=1)) == [0, 1, 2, 3, 4]
