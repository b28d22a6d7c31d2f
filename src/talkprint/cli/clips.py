"""The `compare` and `embed` commands, which need no gallery."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from talkprint.cli import options
from talkprint.cli.destinations import check_outputs
from talkprint.cli.output import print_error, print_json, print_message, print_table
from talkprint.errors import ClipError, TalkprintError

Clip = Annotated[str, Argument(help="A video or audio file, or a photograph.")]


def compare_two_clips(
    first: Clip,
    second: Clip,
    false_match_rate: options.FalseMatchRate = 0.001,
    models: options.Models = None,
    jobs: options.Jobs = None,
    as_json: options.Json = False,
    verbose: options.Verbose = False,
) -> None:
    """Decide whether two clips are of the same person. It detects no attack: use verify."""
    from talkprint import compare

    workers = options.create_workers(jobs)
    try:
        result = compare(
            first, second, false_match_rate=false_match_rate, models=models, workers=workers
        )
    except ClipError as error:
        if as_json:
            print_json({"clips": [first, second], "error": str(error)})
        raise
    if as_json:
        print_json(result.as_dict())
    else:
        llrs = result.expert_llrs.items()
        evidence = "  ".join(f"{name} {llr:+.1f}" for name, llr in llrs if llr is not None)
        row = result.decision, f"{result.llr:+.1f}", evidence, result.reason
        print_table(["Decision", "LLR", "LLR by expert", "Reason"], [row])
    raise Exit(0 if result.matched else 1)


def embed_clips(
    clips: Annotated[
        list[str], Argument(help="Video or audio files, photographs, or directories of recordings.")
    ],
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="FILE.npz", help="The archive to write.")
    ] = None,
    models: options.Models = None,
    jobs: options.Jobs = None,
    as_json: options.Json = False,
    verbose: options.Verbose = False,
) -> None:
    """Write each clip's voice and face embeddings as NumPy arrays."""
    from talkprint import Failure, embed_all
    from talkprint.core.files import write_atomically
    from talkprint.gallery.embedding import serialize_embeddings

    if not (output or as_json):
        raise TalkprintError("Pass --output FILE.npz, or --json to print the embeddings.")
    paths = options.find_recording_paths(clips)
    if output:
        if output.suffix.lower() != ".npz" or output.is_dir():
            raise TalkprintError(f"--output must be a file that ends in .npz, got {output}.")
        check_outputs([output], paths)
        output.parent.mkdir(parents=True, exist_ok=True)
    embeddings = []
    for result in embed_all(paths, models=models, workers=options.create_workers(jobs)):
        if as_json:
            print_json(result.as_dict())
        if isinstance(result, Failure):
            print_error(result.error)
        else:
            embeddings.append(result)
    if output and embeddings:
        write_atomically(output, serialize_embeddings(embeddings))
        names = " and ".join(filter(None, [embeddings[0].voice_model, embeddings[0].face_model]))
        print_message(f"Wrote {output}: {len(embeddings)} of {len(paths)} clips, with {names}.")
    raise Exit(0 if len(embeddings) == len(paths) else 2)
