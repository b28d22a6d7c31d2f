"""Retrains the background that ships, from the data that may be trained on.

Usage: python scripts/train_background.py [options for `talkprint train`]

With --system, the other systems' parameters are kept.
"""

import csv
import os
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

from talkprint import Entry, read_corpus
from talkprint.cli import app
from talkprint.core.background import save_background
from talkprint.recognition.systems import SHIPPED_BACKGROUND_PATH, load_background

DATA = Path(os.environ.get("TALKPRINT_SHARED", Path(__file__).parents[2] / "shared")) / "data"
# Single clips of people who are there twice, model-labelled from their faces.
SAME_PERSON = {"bbaf2n": "s1", "pwij3p": "s2", "lwbsza": "s4", "lbax4n": "s5", "lrwp9a": "s23"}
# The other five kinds of noise are left for the benchmarks.
NOISES = "baby-cry", "clock-tick", "helicopter", "rain", "rooster"
AUDIOMNIST_TAKES = "-0.opus", "-1.opus"


def list_grid_entries():
    """Return all of GRID but s4's second session, which the benchmarks probe with."""
    entries = [entry for entry in read_corpus(DATA / "grid") if entry.session == "1"]
    for clip in sorted((DATA / "single-clips").glob("grid-*")):
        speaker = SAME_PERSON.get(name := clip.stem.split("-")[1], name)
        entries.append(Entry(clip=clip, id=clip.name, speaker=speaker, session=clip.suffix))
    return entries


def list_audiomnist_entries():
    """Return two takes of each digit, without every third speaker, who is held out."""
    entries = read_corpus(DATA / "audiomnist")
    held_out = sorted({entry.speaker for entry in entries})[2::3]
    return [
        entry
        for entry in entries
        if entry.speaker not in held_out and str(entry.clip).endswith(AUDIOMNIST_TAKES)
    ]


def write_manifest(path, entries):
    rows = ([entry.clip, entry.speaker, entry.session or "", entry.text or ""] for entry in entries)
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([["path", "speaker", "session", "text"], *rows])
    return path


def main():
    with tempfile.TemporaryDirectory() as directory:
        output = Path(directory, "background.talkprint")
        corpora = (
            DATA / "voices",
            DATA / "an4",
            DATA / "crema-d/train.csv",
            write_manifest(Path(directory, "grid.csv"), list_grid_entries()),
            write_manifest(Path(directory, "audiomnist.csv"), list_audiomnist_entries()),
        )
        noises = [f"--noise={p}" for n in NOISES for p in sorted((DATA / "noise").glob(f"{n}-*"))]
        arguments = ["train", *map(str, corpora), *noises, f"--output={output}", *sys.argv[1:]]
        app(arguments, standalone_mode=False)
        old, new = load_background(), load_background(output)
    experts, fusions = {**old.experts, **new.experts}, {**old.fusions, **new.fusions}
    save_background(replace(new, experts=experts, fusions=fusions), SHIPPED_BACKGROUND_PATH)


if __name__ == "__main__":
    main()
