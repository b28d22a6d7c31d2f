"""The `inspect` command: quality measures, PAD results and word alignments of one clip."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from talkprint.cli import options
from talkprint.cli.output import print_json, print_message, print_table
from talkprint.errors import ClipError, TalkprintError

if TYPE_CHECKING:
    from talkprint import Inspection

MEASURE_FORMATS = {
    "speech_seconds": ("Speech", "{:.2f} s"),
    "snr": ("SNR", "{:.0f} dB"),
    "faces": ("Faces", "{:.0f}"),
    "eye_pixels": ("Eye distance", "{:.0f} pixels"),
    "lip_seconds": ("Lips visible", "{:.2f} s"),
    "lip_quality": ("Lip quality", "{:.2f} of 1"),
}
MAX_WEIGHT_DIGITS = 80  # per row of fusion weights over time


def inspect_clip(
    clip: Annotated[str, Argument(help="A video or audio file.")],
    output: Annotated[
        Path | None,
        Option(
            "--output",
            "-o",
            metavar="FILE",
            help="Draw the lip contours into a .png contact sheet or an .mp4 video.",
        ),
    ] = None,
    text: options.Text = None,
    gallery_path: options.GalleryFile = options.DEFAULT_GALLERY,
    models: options.Models = None,
    as_json: options.Json = False,
    verbose: options.Verbose = False,
) -> None:
    """Report a clip's quality measures and checks, and draw its tracked lips."""
    from talkprint.cli.drawing import draw_lips

    if output and output.exists() and Path(clip).exists() and output.samefile(clip):
        raise TalkprintError(f"--output {output} is the input clip. Choose another file.")
    try:
        inspection = options.open_gallery(gallery_path, models=models).inspect(clip, text=text)
    except ClipError as error:
        if as_json:
            print_json({"clip": clip, "error": str(error)})
        raise
    if as_json:
        print_json(inspection.as_dict())
    else:
        print_table(["Clip", clip], _format_rows(inspection))
    if output:
        draw_lips(clip, output)
        print_message(f"Wrote {output}.")


def _format_rows(inspection: Inspection) -> list[tuple[str, str]]:
    rows = [("Duration", f"{inspection.duration:.2f} s")]
    rows += [
        (label, template.format(inspection.measures[key]))
        for key, (label, template) in MEASURE_FORMATS.items()
        if key in inspection.measures
    ]
    rows += [(f"No {modality}", cause) for modality, cause in inspection.missing.items()]
    for expert_name, evidence in inspection.evidence.items():
        if weights := evidence.weights[:: len(evidence.weights) // MAX_WEIGHT_DIGITS + 1]:
            digits = "".join(str(min(9, int(10 * weight))) for weight in weights)
            description = f"{evidence.weight:.0%}; over time, in tenths: {digits}"
            rows.append((f"Weight of {expert_name}", description))
    for name, check in inspection.checks.items():
        values = [] if check.score is None else [f"score {check.score:.2f}"]
        if (offset_ms := getattr(check, "offset_ms", None)) is not None:
            values.append(f"audio delay {offset_ms:+d} ms")
        details = "; ".join(filter(None, [check.outcome, *values, check.reason]))
        rows.append((f"{name.capitalize()} check", details))
    for stream_name, spans in inspection.words.items():
        alignment = "  ".join(f"{span.word} {span.start:.2f}-{span.end:.2f}" for span in spans)
        rows.append((f"Words in {stream_name}", alignment))
    if inspection.untaught:
        rows.append(("Out-of-vocabulary words", " ".join(inspection.untaught)))
    return rows
