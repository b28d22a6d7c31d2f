import numpy as np
import pytest
from diarization.stub_models import split_blocks

from talkprint import Clip, ClipError, Gallery
from talkprint.core.results import DecisionCause, EnrollmentCause
from talkprint.features.speakers.multiple import (
    MAX_EXCERPT_COUNT,
    MultipleSpeakerConfig,
    MultipleSpeakerDetector,
)
from talkprint.media import SAMPLE_RATE


def create_clip(*parts):
    return Clip(audio=np.concatenate(parts), sample_rate=SAMPLE_RATE)


def run_detector(*parts, embedder=None):
    detector = MultipleSpeakerDetector(None, embedder, MultipleSpeakerConfig())
    list(detector.observe_events(split_blocks(np.concatenate(parts), 5)))
    assert len(detector._excerpts) < MAX_EXCERPT_COUNT
    return detector.measure_other_share()


def test_speaker_who_starts_after_two_minutes_is_detected(voices):
    first, second = np.resize(voices[0], 135 * SAMPLE_RATE), np.resize(voices[1], 200 * SAMPLE_RATE)
    assert run_detector(first, second) == pytest.approx(0.4, abs=0.1)


def test_brief_interjection_is_not_substantial(voices):
    assert run_detector(voices[0], voices[1][SAMPLE_RATE : 5 * SAMPLE_RATE // 2]) == 0


@pytest.mark.parametrize("snr_db", [15, 5])
def test_babble_is_not_a_second_speaker(voices, snr_db):
    speech = np.pad(voices[0], 5 * SAMPLE_RATE)
    babble = sum(np.resize(voice, len(speech)) for voice in voices[1:]) / np.sqrt(len(voices) - 1)
    assert run_detector(speech + babble * 10 ** (-snr_db / 20)) == 0


def test_one_speaker_costs_no_network_run(voices):
    assert run_detector(voices[0], embedder=object()) == 0


def test_gallery_refuses_or_is_unsure_about_two_speakers(voices, tmp_path):
    panel = create_clip(voices[0], voices[1][: 8 * SAMPLE_RATE])
    with Gallery(tmp_path / "gallery.db") as gallery:
        gallery.enroll("host", create_clip(voices[0]))
        with pytest.raises(ClipError) as error:
            gallery.enroll("host", panel)
        assert EnrollmentCause.MULTIPLE_SPEAKERS in error.value.causes
        assert gallery.people()[0].clips == 1
        for result in gallery.verify("host", panel, voice_only=True), gallery.identify(panel):
            assert (result.decision, result.cause) == ("unsure", DecisionCause.MULTIPLE_SPEAKERS)
        assert gallery.enroll("host", panel, force=True).added == 1
