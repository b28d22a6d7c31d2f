"""Cases on real recordings that a gallery must get right, whoever else is enrolled."""

from dataclasses import replace

import numpy as np
import pytest

from talkprint import Clip, ClipError, Gallery
from talkprint.media import SAMPLE_RATE, VideoFrame, read


def decode_clip(path):
    events = list(read(path))
    frames = np.array([event.rgb() for event in events if isinstance(event, VideoFrame)])
    audio = np.concatenate([e.samples for e in events if not isinstance(e, VideoFrame)])
    return Clip(audio=audio, sample_rate=SAMPLE_RATE, frames=frames, frame_rate=25)


@pytest.fixture(scope="module")
def gallery(data_directory, tmp_path_factory):
    gallery = Gallery(tmp_path_factory.mktemp("real") / "g.db")
    gallery.enroll("faks0", sorted(data_directory.glob("deepfake-timit/faks0/s[ai]*.avi")))
    gallery.enroll(
        "s4", [data_directory / f"grid/s4/{name}.mp4" for name in ("bbie5n", "bbir6a", "bgbu1p")]
    )
    return gallery


@pytest.mark.parametrize(
    "transform",
    [
        lambda frames: frames[:, :, ::-1],
        lambda frames: (frames @ [0.3, 0.59, 0.11]).astype(np.uint8),
    ],
    ids=["mirrored", "grayscale"],
)
def test_lips_survive_mirroring_and_grayscale(gallery, data_directory, transform):
    llrs = []
    for path in "faks0/sx223.avi", "fcft0/sx278.avi":
        clip = decode_clip(data_directory / "deepfake-timit" / path)
        clip = replace(clip, frames=np.ascontiguousarray(transform(clip.frames)))
        llrs.append(gallery.verify("faks0", clip).evidence["lips"].llr)
    assert llrs[0] > 5
    assert llrs[1] < 0


def test_impostors_from_the_same_studio_stay_below_the_threshold(gallery, data_directory):
    for name in "s23-bgws7a.mp4", "lrwp9a.mpg", "lbbc2a.mpg":
        assert gallery.verify("s4", data_directory / f"single-clips/grid-{name}").llr < 4.7


def test_lips_from_another_camera_are_no_evidence_against_anyone(data_directory, tmp_path):
    gallery, directory = Gallery(tmp_path / "g.db"), data_directory / "wild-video/id00019"
    videos = "v00294", "v01833", "v07651"
    assert gallery.enroll("ada", [directory / f"{video}-0.mkv" for video in videos]).clips == 3
    probes = [path for path in sorted(directory.iterdir()) if path.name[:6] not in videos][:3]
    assert "unknown" not in {gallery.identify(probe).decision for probe in probes}


def test_wrong_clip_from_the_same_studio_is_refused(data_directory, tmp_path):
    names = "s1/bbas3a", "s1/bgbu2n", "s1/bwwu1s", "s2/bbbs6a"
    with pytest.raises(ClipError, match="bbbs6a") as error:
        Gallery(tmp_path / "g.db").enroll(
            "ada", [data_directory / f"grid/{name}.mp4" for name in names]
        )
    assert "bbas3a" not in str(error.value)
