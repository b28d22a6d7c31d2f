import copy
import shutil

import numpy as np
import pytest

from talkprint.core.types import Modality
from talkprint.degradations import Babble, Noise, NoiseFiles, WhiteNoise, parse_condition
from talkprint.errors import ClipError, TalkprintError
from talkprint.features.tracking import follow_mouths
from talkprint.media import SAMPLE_RATE, Clip, Sound, VideoFrame, read


def create_tone(frequency_hz, seconds=2.0, level=0.1):
    samples = level * np.sin(
        2 * np.pi * frequency_hz * np.arange(seconds * SAMPLE_RATE) / SAMPLE_RATE
    )
    return samples.astype(np.float32)


def create_audio_clip(samples):
    return Clip(audio=samples, sample_rate=SAMPLE_RATE)


FRAMES = np.random.default_rng(0).integers(60, 200, (40, 60, 80, 3), np.uint8)
CLIP = Clip(audio=create_tone(300, 7), sample_rate=SAMPLE_RATE, frames=FRAMES, frame_rate=25)
BABBLE_CLIPS = [create_audio_clip(create_tone(1000 + 500 * i, level=0.5**i)) for i in range(6)]
CLICK = create_audio_clip(np.r_[np.zeros(20 * SAMPLE_RATE), create_tone(2000, 0.1)])


def degrade_clip(text, clip=CLIP, seed=0):
    condition = parse_condition(text, babble=BABBLE_CLIPS, noises=[CLICK])
    events = list(condition(read(clip), np.random.default_rng(seed)))
    samples = np.concatenate([[], *(e.samples for e in events if isinstance(e, Sound))])
    return samples, [e for e in events if isinstance(e, VideoFrame)]


def degrade_pixels(text, clip=CLIP):
    return np.array([frame.rgb() for frame in degrade_clip(text, clip)[1]], float)


@pytest.mark.parametrize("source", ["white", "babble", "noise"])
@pytest.mark.parametrize("snr", [-10, 20])
def test_noise_has_requested_snr(source, snr):
    noisy, frames = degrade_clip(f"{source}@{snr}")
    assert 10 * np.log10(CLIP.audio.var() / (noisy - CLIP.audio).var()) == pytest.approx(snr, 1e-3)
    assert len(frames) == len(FRAMES)


def test_varying_noise_holds_each_level_for_about_a_second():
    clean = create_tone(300, 60)
    steady, varying = (
        Noise(WhiteNoise(), 0, varying).mix_samples(clean, np.random.default_rng(0)) - clean
        for varying in (False, True)
    )
    blocks = [noise.reshape(-1, 160).var(axis=1) for noise in (steady, varying)]
    offsets_db = 10 * np.log10(blocks[0] / blocks[1])
    assert 8 < np.abs(offsets_db).max() <= 10
    changes = np.flatnonzero(np.abs(np.diff(offsets_db)) > 1e-3)
    step_seconds = np.diff(changes[np.r_[True, np.diff(changes) > 1]]) / 100
    assert 0.48 < step_seconds.min() < step_seconds.max() < 1.52


def test_babble_has_six_sources_of_equal_power():
    spectrum = np.abs(
        np.fft.rfft(Babble(BABBLE_CLIPS).draw_samples(SAMPLE_RATE, np.random.default_rng(0)))
    )
    assert spectrum[1000:4000:500] == pytest.approx([spectrum.max()] * 6, rel=0.01)


def test_silent_clip_stays_silent_and_silent_noise_is_rejected():
    assert not degrade_clip("white@0", create_audio_clip(np.zeros(SAMPLE_RATE)))[0].any()
    with pytest.raises(ClipError, match="silent"):
        NoiseFiles([create_audio_clip(np.zeros(SAMPLE_RATE))]).draw_samples(
            10, np.random.default_rng(0)
        )


def test_noise_key_depends_on_file_content(data_directory, tmp_path):
    first, second = sorted((data_directory / "noise").glob("rain*"))[:2]
    keys = [NoiseFiles([shutil.copy(file, tmp_path / "a.ogg")]).key for file in (first, second)]
    assert NoiseFiles([first]).key == keys[0] != keys[1]
    assert NoiseFiles([first, second]).key == NoiseFiles([second, first]).key


def test_modalities_are_degraded_independently():
    label = "drop+white@0~+dim"
    assert np.array_equal(degrade_clip(label)[0], degrade_clip("white@0~")[0])
    assert np.array_equal(degrade_pixels(label), degrade_pixels("drop+dim"))
    assert not np.array_equal(degrade_clip(label)[0], degrade_clip(label, seed=1)[0])
    assert parse_condition(label).select_modality(Modality.AUDIO) == parse_condition("white@0~")


def test_frame_degradations():
    assert np.array_equal(degrade_pixels("clean"), FRAMES)
    assert degrade_pixels("size@30x40").shape == (40, 30, 40, 3)
    assert degrade_pixels("size@800x600").shape == FRAMES.shape
    noise = degrade_pixels("dim@0.25") - 0.25 * FRAMES
    assert (noise.mean(), noise.std()) == pytest.approx((0, 2), abs=0.05)
    assert np.abs(degrade_pixels("cast@0.2") - FRAMES * [1.2, 1, 0.8]).max() < 0.6
    assert degrade_pixels("blur@10").std() < degrade_pixels("blur@1").std() < 0.6 * FRAMES.std()


def test_dropped_frames_and_missing_streams():
    times = [frame.time for frame in degrade_clip("drop@0.25")[1]]
    assert 24 < len(times) < 36
    assert set(times) < {index / 25 for index in range(40)}
    assert [len(stream) for stream in degrade_clip("no-sound")] == [0, 40]
    assert [len(stream) for stream in degrade_clip("no-picture")] == [len(CLIP.audio), 0]


def test_occlusions_cover_landmarks_in_any_combination(data_directory):
    path = "deepfake-timit/faks0/sa1.avi"
    landmarks = np.load(data_directory / "lip-landmarks.npz")[path].astype(int)

    def compute_coverage(text, points, color):
        frames = degrade_pixels(text, data_directory / path)[: len(landmarks)]
        sampled = frames[np.arange(len(frames))[:, None], points[..., 1], points[..., 0]]
        return (sampled == color).all(axis=-1).mean()

    lips, eyes = landmarks[:, :20], landmarks[:, 20:]
    assert compute_coverage("covered-eyes+covered-mouth", lips, 110) == 1
    assert compute_coverage("mask+covered-eyes", eyes, 20) == 1
    assert compute_coverage("mask", lips, (160, 200, 225)) == 1
    assert compute_coverage("covered-mouth", eyes, 110) == 0
    [tracklet] = follow_mouths(degrade_clip("mouth-crop", data_directory / path)[1])
    assert tracklet.cropped


def test_face_degradations_without_a_face():
    blank = Clip(frames=np.zeros((5, 60, 80, 3), np.uint8), frame_rate=25)
    assert np.array_equal(degrade_pixels("mask", blank), blank.frames)
    assert degrade_clip("mouth-crop", blank)[1] == []


@pytest.mark.parametrize(
    "text", ["clean", "white@-10~", "size@128x96+dim+white@0", "cast@-0.3+mask@1.5+no-sound"]
)
def test_labels_round_trip(text):
    condition = parse_condition(f" {text.upper()} ")
    assert condition.label == text
    assert {copy.deepcopy(condition)} == {condition}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "not a degradation"),
        ("pink@0", "white@SNR"),
        ("white", "white@10"),
        ("white@nan", "white@10"),
        ("white@-900", "from -60"),
        ("babble@0", "needs recordings"),
        ("size@128", "size@128x96"),
        ("dim@5", "from 0 to 1"),
        ("no-sound@1", "Write no-sound"),
    ],
)
def test_invalid_condition_is_rejected(text, message):
    with pytest.raises(TalkprintError, match=message):
        parse_condition(text)


def degrade_samples(text, samples):
    events = parse_condition(text)([Sound(0, samples)], np.random.default_rng(0))
    return np.concatenate([chunk.samples for chunk in events])


def test_reverberation_has_no_delay_and_requested_drr():
    click = np.eye(1, 16_000, 1000, np.float32)[0]
    reverberant = degrade_samples("room@10", click)
    assert np.abs(reverberant).argmax() == 1000
    assert (reverberant[1040:] ** 2).sum() / (reverberant[:1040] ** 2).sum() == pytest.approx(
        0.1, rel=0.3
    )


def test_narrowband_removes_tone_above_cutoff():
    low, high = np.sin(np.outer([1000, 4500], np.arange(8000)) * np.pi / 8000).astype(np.float32)
    assert degrade_samples("narrowband", low + high)[200:-200] == pytest.approx(
        low[200:-200], abs=1e-3
    )
