"""Recordings for the diarization benchmark, built from the shared corpora and cached."""

from collections import defaultdict

import av
import cv2
import numpy as np
from paths import CACHE, DATA

from talkprint import read_corpus
from talkprint.corpus.rttm import read_rttm
from talkprint.degradations import parse_condition
from talkprint.media import SAMPLE_RATE, read

DIRECTORY = CACHE / "diarization"
FRAME_RATE, TILE_SIZE = 25, (320, 240)


def list_recordings(corpus):
    return sorted(p for p in (DATA / corpus).iterdir() if p.suffix in (".opus", ".mkv"))


def read_reference(recording):
    """Return the (start, end, speaker) turns of the RTTM file beside a recording."""
    return read_rttm(recording.with_suffix(".rttm"))[recording.stem]


def write_reference(recording, turns):
    line = "SPEAKER {} 1 {:.3f} {:.3f} <NA> <NA> {} <NA> <NA>\n"
    lines = (line.format(recording.stem, start, end - start, name) for start, end, name in turns)
    recording.with_suffix(".rttm").write_text("".join(lines))


def read_samples(clip):
    return np.concatenate([block.samples for block in read(clip, video=False)])


def group_clips(corpus):
    clips = defaultdict(list)
    for entry in read_corpus(DATA / corpus):
        clips[entry.speaker].append(entry.clip)
    return clips


def add_babble(events, seed, snr_db=0):
    """Add six LibriSpeech speakers at once to the audio of `events`, and keep the time order."""
    sources = [clips[0] for name, clips in group_clips("voices").items() if "libri" in name][::5]
    condition = parse_condition(f"babble@{snr_db}", babble=sources)
    return sorted(condition(events, np.random.default_rng(seed)), key=lambda event: event.time)


def write_recording(path, audio_blocks, frames=()):
    """Write 16 kHz blocks as PCM and RGB frames as H.264, in the container of `path`'s suffix."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(partial_path := path.with_stem("partial"), "w") as container:
        audio = container.add_stream("pcm_s16le", SAMPLE_RATE, layout="mono")
        if len(frames):
            video = container.add_stream("libx264", FRAME_RATE, {"preset": "ultrafast"})
            video.height, video.width = frames[0].shape[:2]
        sample_count = frame_index = 0
        for samples in audio_blocks:
            block = av.AudioFrame.from_ndarray(samples[None], "flt", "mono")
            block.sample_rate, block.pts = SAMPLE_RATE, sample_count
            container.mux(audio.encode(block))
            sample_count += len(samples)
            while frame_index < min(len(frames), sample_count * FRAME_RATE / SAMPLE_RATE):
                container.mux(video.encode(av.VideoFrame.from_ndarray(frames[frame_index])))
                frame_index += 1
        for stream in container.streams:
            container.mux(stream.encode(None))
    partial_path.replace(path)


def read_tiles(clip):
    """Return a clip's frames at FRAME_RATE, each padded to a tile."""
    frames = list(read(clip, audio=False))
    times = np.arange(0, frames[-1].time, 1 / FRAME_RATE)
    tiles = []
    for index in np.searchsorted([frame.time for frame in frames], times - 1e-3):
        rgb = frames[index].rgb()
        scale = min(TILE_SIZE[0] / rgb.shape[1], TILE_SIZE[1] / rgb.shape[0])
        tiles.append(cv2.warpAffine(rgb, np.eye(2, 3) * scale, TILE_SIZE))
    return tiles


def build_moving_conversation(layout, seed, turn_count=16):
    """Return a synthetic four-person video from `wild-video` whose listeners move.

    A listener plays another clip of theirs, muted, so their mouth moves as if they spoke. In the
    layout `tiles` all four are visible, and in `cutaways` every third turn shows only a listener.
    """
    path = DIRECTORY / f"moving-{layout}-{seed}.mkv"
    if path.exists():
        return path
    rng, people = np.random.default_rng(seed), {}
    sessions = defaultdict(lambda: defaultdict(list))
    for entry in read_corpus(DATA / "wild-video"):
        sessions[entry.speaker][entry.session].append(entry.clip)
    for name in rng.choice([name for name, own in sessions.items() if len(own) > 2], 4, False):
        longest = sorted(sessions[name].values(), key=lambda c: -sum(p.stat().st_size for p in c))
        first, second = rng.permutation(3)[:2]
        parts = [(read_tiles(clip), read_samples(clip)) for clip in longest[first]]
        step = SAMPLE_RATE // FRAME_RATE
        counts = [min(len(tiles), len(samples) // step) for tiles, samples in parts]
        speaking = [tile for (tiles, _), n in zip(parts, counts, strict=True) for tile in tiles[:n]]
        audio = np.concatenate([s[: n * step] for (_, s), n in zip(parts, counts, strict=True)])
        people[name] = speaking, audio.reshape(-1, step), read_tiles(longest[second][0])
    positions, frames, blocks, turns, previous = dict.fromkeys(people, 0), [], [], [], None
    for turn_index in range(turn_count):
        names = [n for n in people if n != previous and positions[n] + 30 <= len(people[n][0])]
        if not names:
            break
        previous = name = rng.choice(names)
        end = min(positions[name] + rng.choice([30, 40, 60, 80, 110]), len(people[name][0]))
        listener = rng.choice([other for other in people if other != name])
        start_time = len(frames) / FRAME_RATE
        for index in range(positions[name], end):
            tiles = {
                other: muted[len(frames) % len(muted)] for other, (*_, muted) in people.items()
            }
            tiles[name] = people[name][0][index]
            if layout == "tiles":
                row = list(tiles.values())
                frames.append(np.vstack([np.hstack(row[:2]), np.hstack(row[2:])]))
            else:
                frames.append(tiles[listener if turn_index % 3 == 2 else name])
        samples = people[name][1][positions[name] : end].ravel()
        blocks.append(samples * (0.05 / people[name][1].std()))
        turns.append((start_time, len(frames) / FRAME_RATE, name))
        positions[name] = end
    write_recording(path, blocks, frames)
    write_reference(path, turns)
    return path


def build_long_recording(hours, speaker_count=20):
    """Return a synthetic meeting: LibriSpeech speakers in random turns, with repeated speech."""
    path = DIRECTORY / f"long-{hours}h.mka"
    if path.exists():
        return path
    clips = [own for name, own in group_clips("voices").items() if "libri" in name][:speaker_count]
    voices = [np.concatenate([read_samples(clip) for clip in own]) for own in clips]
    rng, turns = np.random.default_rng(0), []

    def generate_blocks():
        time = 0.0
        while time < hours * 3600:
            index = rng.integers(speaker_count)
            length = min(int(rng.uniform(2, 12) * SAMPLE_RATE), len(voices[index]) - 1)
            start = rng.integers(len(voices[index]) - length)
            pause = np.zeros(int(rng.uniform(0, 1.5) * SAMPLE_RATE), np.float32)
            turns.append((time, time + length / SAMPLE_RATE, f"reader{index}"))
            time += (length + len(pause)) / SAMPLE_RATE
            block = np.concatenate([voices[index][start : start + length], pause])
            yield block + 3e-4 * rng.standard_normal(len(block), np.float32)

    write_recording(path, generate_blocks())
    write_reference(path, turns)
    return path
