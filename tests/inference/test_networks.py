import sys
from functools import partial

import cv2
import kaldi_native_fbank as kaldi
import numpy as np
import onnx
import pytest
from faults.corruption import write_corrupted_copies
from stub_networks import write_speaker_network

from talkprint.degradations import parse_condition
from talkprint.errors import ModelError
from talkprint.features import ExtractionConfig, extract_features
from talkprint.features.tracking.landmarks import FACE_CROP, fit_eye_pose
from talkprint.inference.front_ends import FRONT_ENDS
from talkprint.inference.networks import find_networks
from talkprint.inference.specs import Task
from talkprint.media import read

FILTER_BANKS = np.ones((60, 80), np.float32)


@pytest.mark.parametrize(
    ("name", "window", "scale"), [("wespeaker", "hamming", 32768), ("3d-speaker", "povey", 1)]
)
def test_filter_banks_equal_kaldi(name, window, scale):
    samples = np.random.default_rng(0).normal(0.01, 0.1, 4000).astype(np.float32)
    options = kaldi.FbankOptions()
    options.frame_opts.dither, options.frame_opts.window_type = 0, window
    options.mel_opts.num_bins = 80
    extractor = kaldi.OnlineFbank(options)
    extractor.accept_waveform(16000, (samples * scale).tolist())
    expected = [extractor.get_frame(index) for index in range(extractor.num_frames_ready)]
    np.testing.assert_allclose(FRONT_ENDS[name].compute_filter_banks(samples), expected, atol=2e-3)


def test_task_is_detected_from_shapes(stub_model_directory):
    networks = find_networks(stub_model_directory)
    assert networks.speaker_embedder.file.path.name == "face.onnx"
    assert networks.face_embedder.file.path.name == "voice.onnx"


def test_real_networks_are_all_detected(model_directory):
    models = find_networks(model_directory).by_task
    assert [models[task].file.path.stem for task in Task] == [
        *("campplus", "sface", "yunet", "segmentation")
    ]
    silence = np.zeros((2, 32_000), np.float32)
    probabilities = np.exp(models[Task.SEGMENTATION].segment_windows(silence))
    assert probabilities.sum(axis=2) == pytest.approx(1, abs=1e-4)
    assert probabilities[..., 0].min() > 0.5


def test_unusable_directory_is_explained(tmp_path):
    with pytest.raises(ModelError, match="no such directory"):
        find_networks(tmp_path / "absent")
    with pytest.raises(ModelError, match="models download"):
        find_networks(tmp_path)
    write_speaker_network(tmp_path / "a.onnx")
    write_speaker_network(tmp_path / "b.onnx", 2)
    with pytest.raises(ModelError, match="each a voice model"):
        find_networks(tmp_path)
    (tmp_path / "b.onnx").write_text("version https://git-lfs")
    with pytest.raises(ModelError, match=r"b\.onnx: it cannot be run"):
        find_networks(tmp_path)


def count_runnable_copies(source, directory, count, **options):
    """Every damaged copy that does not run must be refused by name."""
    rng, runnable_count = np.random.default_rng(0), 0
    samples = rng.normal(0, 0.1, 10_000)
    image = rng.integers(256, size=(112, 112, 3), dtype=np.uint8)
    run_model = {
        Task.SPEAKER_EMBEDDING: lambda model: model.embed_audio(samples),
        Task.FACE_EMBEDDING: lambda model: model.embed_face(image),
        Task.FACE_DETECTION: lambda model: model.detect_faces(image)[0].view(float),
    }
    for path in write_corrupted_copies(
        source.read_bytes(), directory / "damaged.onnx", count, max_flips=3, **options
    ):
        try:
            ((task, model),) = find_networks(directory).by_task.items()
            output = run_model[task](model)
        except ModelError as error:
            assert str(path.parent) in str(error)
        else:
            assert np.isfinite(np.square(output, dtype=np.float32).sum())
            runnable_count += 1
    return runnable_count


@pytest.mark.parametrize("name", ["voice.onnx", "face.onnx"])
def test_damaged_embedder_runs_or_is_refused_silently(stub_model_directory, name, tmp_path, capfd):
    assert (
        0
        < count_runnable_copies(stub_model_directory / name, tmp_path, 300, header_bytes=200)
        < 300
    )
    assert capfd.readouterr().out == ""


def test_damaged_detector_runs_or_is_refused(model_directory, tmp_path):
    assert (
        0
        < count_runnable_copies(model_directory / "yunet.onnx", tmp_path, 45, header_bytes=20_000)
        < 45
    )


def test_node_name_that_is_not_utf8_is_refused(tmp_path):
    path = write_speaker_network(tmp_path / "a.onnx")
    path.write_bytes(path.read_bytes().replace(b"\x12\x01T", b"\x12\x01\xd4"))
    with pytest.raises(ModelError, match=r"a\.onnx: it cannot be run"):
        find_networks(tmp_path)


@pytest.mark.parametrize("offset", [np.nan, np.inf, 1e30])
def test_output_out_of_range_is_refused(offset, tmp_path):
    write_speaker_network(tmp_path / "a.onnx", offset=offset)
    with pytest.raises(ModelError, match="huge or not a number"):
        find_networks(tmp_path).speaker_embedder.embed_filter_banks(FILTER_BANKS)


def test_embedding_dimension_must_be_constant(tmp_path):
    text = """<ir_version: 8, opset_import: ["": 13]>
        flat (float[1, T, 80] x) => (float[1, D] y) { y = Flatten(x) }"""
    onnx.save(onnx.parser.parse_model(text), tmp_path / "a.onnx")
    embedder = find_networks(tmp_path).speaker_embedder
    embedder.embed_filter_banks(FILTER_BANKS)
    with pytest.raises(ModelError, match="from 4800 to 4720"):
        embedder.embed_filter_banks(FILTER_BANKS[1:])


def test_missing_runtime_names_python_version(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    assert not find_networks()
    write_speaker_network(tmp_path / "a.onnx")
    with pytest.raises(ModelError, match=r"onnxruntime.*Python 3\.14"):
        find_networks(tmp_path)


def test_face_alignment_and_channel_order_equal_opencv(model_directory, data_directory):
    networks = find_networks(model_directory)
    frame = next(read(data_directory / "grid/s1/bbas3a.mp4", audio=False))
    (landmarks,), _ = networks.face_detector.detect_faces(frame.rgb())
    crop = frame.crop(FACE_CROP.build_frame_affine(fit_eye_pose(landmarks)), FACE_CROP.size)
    opencv = cv2.FaceRecognizerSF.create(str(networks.face_embedder.file.path), "")
    detection = np.float32([0, 0, 0, 0, *landmarks.view(float), 1])
    expected = opencv.feature(opencv.alignCrop(frame.rgb()[..., ::-1].copy(), detection))[0]
    assert np.corrcoef(networks.face_embedder.embed_face(crop), expected)[0, 1] > 0.98


def test_detector_tracks_lips_with_occluded_eyes(model_directory, data_directory):
    occlude_eyes = partial(parse_condition("covered-eyes"), rng=np.random.default_rng(0))
    clip = data_directory / "grid/s1/bbas3a.mp4"
    config = ExtractionConfig(face_detector=find_networks(model_directory).face_detector)
    occluded = extract_features(clip, occlude_eyes, config=config)
    assert occluded.quality.lip_seconds > 2.5
    contour, expected = (f.streams["lip_contour"] for f in (occluded, extract_features(clip)))
    assert np.abs(contour.values - expected.sample_at(contour.times)).mean() < 2
