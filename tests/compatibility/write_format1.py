"""Writes the format 1 fixtures. It runs on commit d73615c only, whose API it uses.

Usage, in an environment with that commit installed:
    PYTHONPATH=CHECKOUT/tests/pretrained python write_format1.py OUTPUT_DIRECTORY
"""

import json
import lzma
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from conftest import face_network, voice_network

from talkprint import Entry, Gallery
from talkprint.cli import app
from talkprint.media import write_video
from talkprint.synthetic import Talker

NAMES = "ada", "ben", "cleo", "Dév 007"
TEXTS = (
    "zero one two three four five six",
    "seven eight nine zero two four six",
    "eight one three five seven nine zero",
    "four seven one nine two six five",
)
TAUGHT_TEXT = "abre la puerta por favor"


def write_clip(path, speaker, take, text):
    clip = Talker(speaker).say(text, seed=take)
    write_video(path, clip.frames, clip.frame_rate, clip.audio)
    return path


def write_probe(path, speaker, text):
    """FLAC audio, because FFmpeg versions differ in how they trim AAC padding."""
    source = write_clip(path.with_suffix(".mp4"), speaker, 3, text)
    codecs = "-c:v", "copy", "-c:a", "flac", "-sample_fmt", "s16"
    subprocess.run(["ffmpeg", "-v", "error", "-y", "-i", source, *codecs, path], check=True)
    source.unlink()
    return path


def train_background(directory):
    rows = [
        f"{write_clip(directory / f'{speaker}-{take}.mp4', speaker, take, TEXTS[take])},p{speaker}"
        for speaker in range(10, 16)
        for take in range(2)
    ]
    (directory / "corpus.csv").write_text("\n".join(["path,speaker", *rows]))
    path = directory / "background.talkprint"
    arguments = ["train", str(directory / "corpus.csv"), "-o", str(path), "--system", "default"]
    app(arguments, standalone_mode=False)
    return path


def write_fixtures(output_directory, directory):
    os.environ["XDG_CACHE_HOME"] = os.environ["XDG_DATA_HOME"] = str(directory)
    models = output_directory / "models"
    voice_network(models / "voice.onnx")
    face_network(models / "face.onnx")
    background = train_background(directory)
    (output_directory / background.name).write_bytes(background.read_bytes())
    entries = [
        Entry(clip=Talker(index).say(TEXTS[take], take), id=name, speaker=name, text=TEXTS[take])
        for index, name in enumerate(NAMES)
        for take in range(3)
    ]
    taught = [
        Entry(clip=Talker(0).say(TAUGHT_TEXT, take), id="ada", speaker="ada", text=TAUGHT_TEXT)
        for take in range(3)
    ]
    # Speaker 4 is not enrolled.
    probes = [write_probe(output_directory / f"probe-{i}.mkv", i, TEXTS[3]) for i in (0, 1, 4)]
    write_probe(output_directory / "probe-taught.mkv", 0, TAUGHT_TEXT)
    options_by_gallery = {
        "default": {},
        "wark-static": {"system": "wark-static"},
        "wu-estimated": {"system": "wu-estimated"},
        "stub-networks": {"models": models},
        "own-background": {"background": background},
    }
    expected = {}
    for name, options in options_by_gallery.items():
        gallery = Gallery(directory / f"{name}.db", **options)
        gallery.enroll_all(entries + taught * (name == "default"))
        results = [
            result.as_dict() | {"clip": probe.name}
            for probe in probes
            for result in (
                gallery.identify(probe),
                gallery.verify("ada", probe),
                gallery.verify("ada", probe, text=TEXTS[3]),
            )
        ]
        expected[name] = {
            "people": [person.as_dict() for person in gallery.people()],
            "identify": results[0::3],
            "verify": results[1::3],
            "verify_with_text": results[2::3],
        }
        compressed = lzma.compress(gallery.path.read_bytes())
        (output_directory / f"{name}.db.xz").write_bytes(compressed)
    (output_directory / "expected.json").write_text(json.dumps(expected) + "\n")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary_directory:
        write_fixtures(Path(sys.argv[1]), Path(temporary_directory))
