import io
import json
import os
import stat
from dataclasses import replace

import numpy as np
import pytest
from diarization.stub_models import create_tone_clip, encode_wav, split_blocks, synthesize_tones

from talkprint import Clip, ClipError, TalkprintError
from talkprint.diarization import AnalysisCache, DiarizationPipeline, find_recordings, live
from talkprint.diarization import pipeline as pipeline_module
from talkprint.media import SAMPLE_RATE
from talkprint.workers import Workers

TURNS = [(1, 5, 2), (5, 10, 0), (9, 14, 1), (16, 20, 2), (20.5, 24, 2)]


def test_turns_equal_known_answer(tone_pipeline):
    result = tone_pipeline.diarize_recording(create_tone_clip(TURNS, 25)).as_dict()
    times = np.array([(turn.pop("start"), turn.pop("end")) for turn in result["turns"]])
    assert times == pytest.approx(np.array([(1, 5), (5, 10), (9, 14), (16, 24)]), abs=0.15)
    assert json.loads(json.dumps(result)) == {
        "clip": "tones",
        "duration": 25,
        "speakers": [
            {
                "speaker": f"speaker_{i}",
                "name": None,
                "llr": None,
                "seconds": pytest.approx(s, 0.05),
            }
            for i, s in ((1, 12), (2, 5), (3, 5))
        ],
        "turns": [{"speaker": f"speaker_{i}", "name": None, "face": None} for i in (1, 2, 3, 1)],
    }


@pytest.mark.parametrize("speaker_count", [1, 2, 5])
def test_given_speaker_count_is_kept(tone_pipeline, speaker_count):
    result = tone_pipeline.diarize_recording(
        create_tone_clip(TURNS, 25), speaker_count=speaker_count
    )
    assert len(result.speakers) == len({turn.speaker for turn in result.turns}) == speaker_count


@pytest.mark.parametrize("speaker_count", [0, -1, 1.5, "2"])
def test_invalid_speaker_count_is_refused(tone_pipeline, speaker_count):
    with pytest.raises(TalkprintError, match="speaker_count"):
        tone_pipeline.diarize_recording(create_tone_clip([], 1), speaker_count=speaker_count)


@pytest.mark.parametrize("turns", [[], [(0, 12, 0)]], ids=["silence", "tone"])
def test_builtin_models_find_no_speaker_without_speech(builtin_recognition, turns):
    result = DiarizationPipeline(builtin_recognition).diarize_recording(create_tone_clip(turns, 12))
    assert (result.speakers, result.turns, result.duration) == ((), (), 12)


def test_batch_continues_after_unusable_clips(tone_pipeline, tmp_path):
    silent_video = Clip(frames=np.zeros((3, 32, 32), np.uint8), frame_rate=25)
    clips = [tmp_path / "missing.wav", silent_video, create_tone_clip([(0, 3, 0)], 3)]
    *errors, analysis = tone_pipeline.analyze_recordings(clips, Workers(1))
    assert all(isinstance(error, ClipError) for error in errors)
    assert len(analysis.diarization.turns) == 1


def test_progress_increases_to_duration(tone_pipeline):
    calls, file = [], io.BytesIO(encode_wav(synthesize_tones(TURNS, 25)))
    tone_pipeline.analyze_recording(file, progress=lambda *arguments: calls.append(arguments))
    assert len(calls) > 2 and calls == sorted(calls) and calls[-1] == (25, 25)


def test_duration_limit_is_enforced(tone_pipeline, monkeypatch):
    monkeypatch.setattr(pipeline_module, "MAX_RECORDING_DURATION", 10)
    with pytest.raises(ClipError):
        tone_pipeline.analyze_recording(io.BytesIO(encode_wav(synthesize_tones(TURNS, 25))))


def test_cached_analysis_is_equal_private_and_not_decoded(tone_pipeline, tmp_path, monkeypatch):
    cache, clip = AnalysisCache(tmp_path / "cache"), create_tone_clip(TURNS, 25)
    pipeline = replace(tone_pipeline, cache=cache)
    expected = pipeline.analyze_recording(clip)
    assert len(pipeline.analyze_recording(clip, speaker_count=1).samples) == 1
    monkeypatch.delattr(pipeline_module, "read")
    actual = pipeline.analyze_recording(replace(clip, name="copy"))
    assert actual.diarization == replace(expected.diarization, clip="copy")
    assert np.array_equal(actual.samples["speaker_2"].audio, expected.samples["speaker_2"].audio)
    paths = cache.directory, *cache.directory.iterdir()
    assert [stat.S_IMODE(path.stat().st_mode) for path in paths] == [0o700, 0o600, 0o600]


def test_cache_evicts_least_recently_used_and_clears_only_its_entries(tmp_path):
    cache, entry = AnalysisCache(tmp_path, max_bytes=2500), {"group": {"x": np.zeros(1000, "u1")}}
    (other := tmp_path / "notes.analysis").write_text("kept")
    for key in "ab":
        cache.store_entry(key, entry)
    for path in tmp_path.iterdir():
        os.utime(path, (0, 0))
    assert cache.load_entry("a")
    cache.store_entry("c", entry)
    assert [key for key in "abc" if cache.load_entry(key)] == ["a", "c"]
    assert cache.get_usage()[0] == cache.clear() == 2
    assert list(tmp_path.iterdir()) == [other]


def test_corrupt_or_unwritable_cache_is_a_miss(tmp_path):
    cache, entry = AnalysisCache(tmp_path), {"group": {"x": np.zeros(9)}}
    cache.store_entry("a", entry)
    (path,) = tmp_path.iterdir()
    path.write_bytes(path.read_bytes()[:-9])
    assert cache.load_entry("a") is None
    (unwritable := AnalysisCache(path / "directory")).store_entry("a", entry)
    assert unwritable.load_entry("a") is None


def test_find_recordings_walks_directories_once(tmp_path):
    (tmp_path / "sub").mkdir()
    (tmp_path / "sub" / "loop").symlink_to(tmp_path)
    for name in "b.MP4", "sub/a.wav", "a.rttm", "._b.mp4":
        (tmp_path / name).touch()
    paths = [tmp_path / name for name in ("b.MP4", "sub/a.wav", "named.bin")]
    assert find_recordings([tmp_path, paths[0], paths[2]]) == paths


def test_live_turns_are_prompt_stable_and_bounded(tone_pipeline, monkeypatch):
    monkeypatch.setattr(live, "HISTORY_LENGTH", 12)
    expected = [(0, 6, 0), (6, 12, 1), (14, 30, 2), (30, 36, 0)]
    networks, read_seconds = tone_pipeline.recognition.system.networks, 0
    models = tone_pipeline.config.audio.select_models(networks.segmenter, networks.speaker_embedder)
    diarizer = live.LiveDiarizer(models, tone_pipeline.config, lambda audio: "ada")

    def generate_blocks():
        nonlocal read_seconds
        for block in split_blocks(synthesize_tones(expected, 36), 0.25):
            read_seconds += 0.25
            yield block

    correct_seconds, turns = 0, []
    for turn in diarizer.diarize_blocks(generate_blocks()):
        assert read_seconds - turn.start < 1.6
        assert len(diarizer._samples) < 12 * SAMPLE_RATE
        turns.append(turn)
        for start, end, index in expected:
            if turn.speaker == f"speaker_{index + 1}":
                correct_seconds += max(0, min(end, turn.end) - max(start, turn.start))
    assert correct_seconds > 32
    assert (turns[0].name, turns[-1].name) == (None, "ada")


def test_stream_is_diarized_to_its_end(tone_pipeline):
    stream = io.BytesIO(encode_wav(synthesize_tones([(0, 4, 0), (4, 8, 1)], 8)))
    *_, last = tone_pipeline.diarize_stream(stream)
    assert (last.speaker, last.name, last.end) == ("speaker_2", None, pytest.approx(8, abs=0.1))
