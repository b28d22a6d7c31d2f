"""The `rebuild` command."""

from pathlib import Path
from typing import Annotated

from typer import Exit, Option

from talkprint.cli import options
from talkprint.cli.output import print_error, print_json, print_message


def rebuild_from_corpus(
    corpus: Annotated[
        Path, Option("--from", metavar="CORPUS", help="Recordings of every enrolled person.")
    ],
    gallery_path: options.GalleryFile = options.DEFAULT_GALLERY,
    models: options.Models = None,
    system: Annotated[
        str | None, Option(metavar="NAME", help="The recognition system, such as default.")
    ] = None,
    background: options.BackgroundFile = None,
    force: Annotated[
        bool, Option("--force", help="Enroll clips that do not match the person's other clips.")
    ] = False,
    jobs: options.Jobs = None,
    as_json: options.Json = False,
    verbose: options.Verbose = False,
) -> None:
    """Enroll a gallery's people again with other models, in one transaction."""
    from talkprint import Enrolment, Failure, Gallery, read_corpus
    from talkprint.core.text import normalize_name
    from talkprint.gallery.options import GalleryOptions
    from talkprint.gallery.rebuild import rebuild_gallery

    entries = read_corpus(corpus)
    gallery_options = GalleryOptions(system, background, models, options.create_workers(jobs))
    results = rebuild_gallery(gallery_path, entries, gallery_options, force=force)
    for result in results:
        if as_json:
            print_json(result.as_dict())
        if isinstance(result, Failure):
            print_error(result.error)
    clip_counts = {result.name: result.clips for result in results if isinstance(result, Enrolment)}
    if ignored := sorted({normalize_name(entry.speaker) for entry in entries} - set(clip_counts)):
        print_message(f"Ignored, because they were not enrolled: {', '.join(ignored)}.")
    print_message(
        f"Rebuilt {gallery_path} from {sum(clip_counts.values())} clips of {len(clip_counts)} "
        f"people, with {Gallery(gallery_path, models=models).uses}."
    )
    raise Exit(0 if len(clip_counts) == len(results) else 1)
