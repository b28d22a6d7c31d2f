"""The movement, synchrony and face presence checks, through Gallery."""

from dataclasses import replace

import cv2
import numpy as np
import pytest

from talkprint import read_corpus
from talkprint.core.results import Check
from talkprint.degradations import StillImage
from talkprint.features import extract_features
from talkprint.features.synchrony import SynchronyScore
from talkprint.media import SAMPLE_RATE, read
from talkprint.pad import Claim, PadConfig, extract_pad_features, run_checks
from talkprint.pad.synchrony import SynchronyConfig, check_synchrony


def get_outcomes(result):
    return {name: check.outcome for name, check in result.checks.items()}


def test_live_speaker_passes_and_every_result_reports_checks(enrolled_gallery, synthesize_clip):
    expected = {"movement": "pass", "synchrony": "pass", "prompt": "skipped", "picture": "pass"}
    result = enrolled_gallery.verify("ben", synthesize_clip(1, 4))
    assert result.accepted
    keys = list(result.as_dict()["checks"]["synchrony"])
    assert keys == ["outcome", "score", "reason", "offset_ms"]
    for actual in (
        result,
        enrolled_gallery.identify(synthesize_clip(1, 4)),
        enrolled_gallery.inspect(synthesize_clip(1, 4)),
    ):
        assert get_outcomes(actual) == expected


@pytest.mark.parametrize("noise_gain", [0, 3])
def test_moving_photograph_is_identified_but_rejected(
    enrolled_gallery, synthesize_clip, noise_gain
):
    clip, rng = synthesize_clip(0, 3), np.random.default_rng(1)
    frames = np.array([frame.rgb() for frame in StillImage()(read(clip, audio=False), rng)])
    noise = rng.normal(0, noise_gain * clip.audio.std(), len(clip.audio))
    attack = replace(clip, frames=frames, audio=clip.audio + noise)
    assert enrolled_gallery.verify("ada", attack).decision == "reject"
    identification = enrolled_gallery.identify(attack)
    assert identification.ranking[0].name == "ada"
    assert get_outcomes(identification)["movement"] == "fail"
    assert get_outcomes(identification)["synchrony"] != "pass"


def test_photograph_stretched_with_loudness_does_not_pass_movement(
    enrolled_gallery, synthesize_clip
):
    clip = synthesize_clip(0, 3)
    photo, loudness = clip.frames[20], clip.audio.reshape(len(clip.frames), -1).std(axis=1)
    heights = 0.85 + 0.3 * np.sqrt(loudness / loudness.max())
    warps = (np.array([[1, 0, 0], [0, h, (1 - h) * 0.6 * len(photo)]]) for h in heights)
    frames = np.array([cv2.warpAffine(photo, warp, photo.shape[1::-1]) for warp in warps])
    assert (
        enrolled_gallery.verify("ada", replace(clip, frames=frames))
        .checks["movement"]
        .has_objection
    )


def test_dub_in_own_voice_fails_synchrony(enrolled_gallery, synthesize_clip):
    result = enrolled_gallery.verify(
        "ada", replace(synthesize_clip(0, 3), audio=synthesize_clip(0, 4).audio)
    )
    assert (result.decision, get_outcomes(result)["synchrony"]) == ("reject", "fail")


@pytest.mark.parametrize("delay_ms", [-200, 200])
def test_device_offset_is_measured_and_accepted(enrolled_gallery, synthesize_clip, delay_ms):
    clip = synthesize_clip(0, 3)
    delayed = replace(clip, audio=np.roll(clip.audio, delay_ms * SAMPLE_RATE // 1000))
    result = enrolled_gallery.verify("ada", delayed)
    assert result.accepted
    assert result.checks["synchrony"].offset_ms == pytest.approx(delay_ms, abs=20)


def test_photograph_beside_speaking_impostor_is_not_accepted(enrolled_gallery, synthesize_clip):
    clip = synthesize_clip(4, 3)
    photo = np.broadcast_to(synthesize_clip(0, 3).frames[0], clip.frames.shape)
    attack = replace(clip, frames=np.concatenate([photo, clip.frames], axis=2))
    assert not enrolled_gallery.verify("ada", attack).accepted


def test_verify_does_not_accept_missing_modality(enrolled_gallery, synthesize_clip):
    audio_only, muted = (
        replace(synthesize_clip(0, 3), frames=None),
        replace(synthesize_clip(0, 3), audio=None),
    )
    result = enrolled_gallery.verify("ada", audio_only)
    assert (result.decision, get_outcomes(result)["picture"]) == ("reject", "fail")
    assert enrolled_gallery.verify(
        "ada", audio_only, voice_only=True, false_match_rate=0.05
    ).accepted
    result = enrolled_gallery.verify("ada", muted)
    assert (result.decision, get_outcomes(result)["synchrony"]) == ("unsure", "unsure")


def test_voice_only_ignores_video_evidence(enrolled_gallery, synthesize_clip):
    result = enrolled_gallery.verify(
        "ada", replace(synthesize_clip(0, 3), audio=synthesize_clip(1, 3).audio), voice_only=True
    )
    assert result.evidence["lips"].score is None
    assert not result.accepted
    assert not enrolled_gallery.verify(
        "ada", replace(synthesize_clip(0, 3), audio=None), voice_only=True
    ).accepted


def test_audio_only_enrollment_skips_video_checks(enrolled_gallery, synthesize_clip):
    enrolled_gallery.enroll(
        "eve", [replace(synthesize_clip(4, take), frames=None) for take in range(3)]
    )
    result = enrolled_gallery.verify(
        "eve", replace(synthesize_clip(4, 3), frames=None), false_match_rate=0.05
    )
    assert result.accepted
    assert set(get_outcomes(result).values()) == {"skipped"}


@pytest.mark.parametrize(
    ("llr", "seconds", "snr_db", "expected"),
    [
        (5, 2, -10, "pass"),
        (5, 0.4, 30, "unsure"),
        (-1, 2, 30, "unsure"),
        (-1, 2, -10, "unsure"),
        (-9, 2, 30, "fail"),
        (-9, 2, -10, "unsure"),
    ],
)
def test_low_snr_turns_failure_into_unsure_but_never_into_pass(llr, seconds, snr_db, expected):
    check = check_synchrony(SynchronyScore(llr, 0, seconds), snr_db, SynchronyConfig())
    assert check.outcome == expected


def test_real_expressive_speech_passes_and_its_dubs_do_not(data_directory):
    entries = [
        e for e in read_corpus(data_directory / "crema-d/probe.csv") if "-ang" in str(e.clip)
    ][:8]
    clips, config = [extract_features(entry.clip) for entry in entries], PadConfig()
    for features in map(extract_pad_features, clips):
        assert features.deformation >= config.movement.pass_threshold
        assert features.synchrony.llr >= config.synchrony.pass_llr
    # Consecutive entries are two sentences of one person.
    for video, entry in zip(clips[::2], entries[1::2], strict=True):
        audio = extract_features(entry.clip, video=False).streams
        dub = replace(video, streams={**video.streams, **audio})
        assert extract_pad_features(dub).synchrony.llr < config.synchrony.pass_llr


def test_lips_behind_hole_in_photograph_need_strong_voice(data_directory):
    live = extract_features(read_corpus(data_directory / "crema-d/probe.csv")[0].clip)
    frames = live.streams["mouth_frames"]
    is_hole = cv2.ellipse(np.zeros((32, 32), np.uint8), (16, 16), (11, 7), 0, 0, 360, 1, -1)
    masked = replace(frames, values=np.where(is_hole, frames.values, frames.values[0]))
    attack = replace(live, streams={**live.streams, "mouth_frames": masked})

    def check_picture(features, voice_llr):
        pad, claim = extract_pad_features(features), Claim(voice_llr=voice_llr)
        return run_checks(features, pad, claim, Check("skipped"), PadConfig())["picture"].outcome

    assert check_picture(live, 0) == "pass"
    assert [check_picture(attack, llr) for llr in (0, 3, 8)] == ["unsure", "unsure", "pass"]
