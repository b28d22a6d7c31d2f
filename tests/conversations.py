"""A synthetic conversation, and an in-process runner of the command line."""

import json
import sys
from functools import cache
from typing import NamedTuple

import numpy as np
import pytest

from talkprint.cli import main
from talkprint.media import SAMPLE_RATE, write_video
from talkprint.synthetic import SyntheticSpeaker

TEXT = "four seven one nine two six five eight three zero six two"
SPEAKER_INDICES = {"ada": 0, "ben": 1}


@cache
def synthesize_turn(name, seed):
    return SyntheticSpeaker(SPEAKER_INDICES[name]).synthesize_clip(TEXT, seed=seed)


def write_conversation(path, names=("ada", "ben", "ada", "ben"), *, cutaways=()):
    """Write a video and its RTTM file. The turns at `cutaways` show the other person, frozen."""
    frames, audio, lines, start = [], [], [], 0.0
    for index, name in enumerate(names):
        clip = synthesize_turn(name, 10 + index)
        duration = len(clip.frames) / clip.frame_rate
        audio.append(np.resize(clip.audio, round(duration * SAMPLE_RATE)))
        if index in cutaways:
            listener = synthesize_turn("ben" if name == "ada" else "ada", 10)
            frames += [listener.frames[0]] * len(clip.frames)
        else:
            frames += list(clip.frames)
        lines.append(
            f"SPEAKER {path.stem} 1 {start:.3f} {duration:.3f} <NA> <NA> {name} <NA> <NA>\n"
        )
        start += duration
    write_video(path, frames, clip.frame_rate, np.concatenate(audio))
    path.with_suffix(".rttm").write_text("".join(lines))
    return path


class CommandResult(NamedTuple):
    stdout: str
    stderr: str

    def parse_json_lines(self):
        return [json.loads(line) for line in self.stdout.splitlines()]


def run_main(capsys, *arguments, status=0):
    """Run the command line, and assert its exit status."""
    with pytest.MonkeyPatch.context() as patch, pytest.raises(SystemExit) as system_exit:
        patch.setattr(sys, "argv", ["talkprint", *map(str, arguments)])
        main()
    result = CommandResult(*capsys.readouterr())
    assert system_exit.value.code == status, result
    return result
