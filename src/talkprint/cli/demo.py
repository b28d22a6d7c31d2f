"""The `demo` command: the full pipeline on synthetic speakers."""

import tempfile
from contextlib import chdir
from pathlib import Path
from typing import Annotated

from typer import Option

from talkprint.cli import options
from talkprint.cli.recognition import print_results

ENROLLED_NAMES = "ada", "ben", "cleo", "dev"
SPEAKER_NAMES = *ENROLLED_NAMES, "stranger"
ENROLLMENT_TEXTS = (
    "zero one two three four five six",
    "seven eight nine zero two four six",
    "eight one three five seven nine zero",
    "six two nine four one eight three",
)
PROBE_TEXT = "four seven one nine two six five"


def run_demo(
    output_directory: Annotated[
        Path | None,
        Option("--keep", metavar="DIR", help="Keep the clips and the gallery in a new directory."),
    ] = None,
    verbose: options.Verbose = False,
) -> None:
    """Generate synthetic speakers, then enroll, identify and verify them."""
    if output_directory:
        output_directory.mkdir(parents=True)
        with chdir(output_directory):
            _run_scenario()
    else:
        with tempfile.TemporaryDirectory() as directory, chdir(directory):
            _run_scenario()


def _run_scenario() -> None:
    from talkprint import Entry
    from talkprint.media import write_video
    from talkprint.synthetic import SyntheticSpeaker

    def write_clip(job: tuple[str, str, str]) -> Entry:
        name, text, suffix = job
        clip = SyntheticSpeaker(SPEAKER_NAMES.index(name)).synthesize_clip(text, seed=0)
        path = f"{name}-{suffix}.mp4"
        write_video(path, clip.frames, clip.frame_rate, clip.audio)  # type: ignore[arg-type]
        return Entry(clip=path, id=path, speaker=name)

    print("These speakers are synthetic: rendered faces and voices. The pipeline is the real one.")
    workers, gallery = options.create_workers(None), options.open_gallery(options.DEFAULT_GALLERY)
    jobs = [
        (name, text, str(number))
        for name in ENROLLED_NAMES
        for number, text in enumerate(ENROLLMENT_TEXTS, 1)
    ]
    gallery.enroll_all(list(workers.map(write_clip, jobs, "Rendering")))
    print(f"\nEnrolled {', '.join(ENROLLED_NAMES)}, from {len(ENROLLMENT_TEXTS)} videos each.")

    probes = [write_clip((name, PROBE_TEXT, "new")) for name in SPEAKER_NAMES]
    print("\n$ talkprint identify *-new.mp4")
    print_results(gallery.identify_all(probes, top=2))

    claim = ENROLLED_NAMES[0]
    print(f"\n$ talkprint verify {claim} {probes[0].id} {probes[1].id}")
    print_results(gallery.verify(claim, probe.clip) for probe in probes[:2])

    genuine = SyntheticSpeaker(0).synthesize_clip(PROBE_TEXT, seed=1)
    attack_frames = {
        "photograph.mp4": genuine.frames[[0] * len(genuine.frames)],  # type: ignore[index, arg-type]
        "dubbed.mp4": SyntheticSpeaker(0).synthesize_clip(ENROLLMENT_TEXTS[0], seed=1).frames,
    }
    for path, frames in attack_frames.items():
        write_video(path, frames, genuine.frame_rate, genuine.audio)  # type: ignore[arg-type]
    print(f"\n$ talkprint verify {claim} {' '.join(attack_frames)}")
    print_results(gallery.verify(claim, path) for path in attack_frames)
    print("\nNext, with your own videos: talkprint models download, then enroll NAME CLIP...")
