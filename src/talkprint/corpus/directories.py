"""Reads a corpus: a directory of speakers, a Kaldi data directory or a manifest."""

import os
import re
import unicodedata
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from talkprint.corpus.entry import Entry, create_excerpt
from talkprint.corpus.manifest import read_manifest
from talkprint.corpus.text_files import PathLike, open_lines
from talkprint.errors import ClipError, CorpusError
from talkprint.media import Excerpt, FeatureArrays
from talkprint.media.archive import list_utterances
from talkprint.media.limits import MAX_CHANNELS

# Media files have too many suffixes for an allowlist, so this is a denylist.
_IGNORED_FILE_NAME = re.compile(
    r"\..*|~\$.*|.*~|__macosx|@eadir|thumbs\.db|icon\r"
    r"|(readme|licen[cs]e|notice|notes?|copying|credits|authors)"
    r"|.*\.(txt|md|rst|rtf|pdf|docx?|xlsx?|od[st]|[ct]sv|jsonl?|xml|html?|ya?ml|ini|log|db|py|sh"
    r"|srt|vtt|rttm|lab|align|textgrid|phn|wrd|jpe?g|png|bmp|heic|thm|xmp|aae|zip|tar|gz|bak)",
    re.IGNORECASE,
)
_CHANNEL_INDICES = {"A": 0, "B": 1} | {str(index): index for index in range(MAX_CHANNELS)}
_TEXT_AND_SESSION = re.compile(r"([^\W\d_]+)_?(\d+)")


def read_corpus(source: PathLike, *, need_speakers: bool = True) -> list[Entry]:
    """Return the entries of a corpus, in the order of the source.

    A missing or corrupt clip is listed like any other, and fails when it is read.

    Args:
        source: A directory of `SPEAKER/[SESSION/]clip`, a CSV manifest or a Kaldi data directory.
        need_speakers: Whether every clip must have a speaker.

    Raises:
        CorpusError: `source` is unreadable, malformed or empty.
    """
    path = Path(source)
    if path.is_dir():
        path = next(filter(Path.exists, [path / "manifest.csv", path / "wav.scp", path]))
    if path.is_dir():
        entries = _read_speaker_directories(path, need_speakers)
    elif path.name == "wav.scp":
        entries = _read_kaldi_directory(path.parent, need_speakers)
    else:
        entries = read_manifest(path, need_speakers)
    if not entries:
        raise CorpusError(
            f"{path}: the corpus has no clips. Pass a directory of NAME/clip files, "
            "a manifest with a row for each clip, or a Kaldi data directory."
        )
    return entries


def find_clips(directory: PathLike) -> list[Path]:
    """Return the files at any depth that may be clips, sorted by path.

    Raises:
        CorpusError: A directory cannot be listed.
    """
    return list(_walk_directory(Path(directory), ()))


def _walk_directory(directory: Path, ancestors: tuple[str, ...]) -> Iterator[Path]:
    if (real_path := os.path.realpath(directory)) in ancestors:  # a symbolic link cycle
        return
    try:
        children = sorted(directory.iterdir())
    except OSError as error:
        raise CorpusError(
            f"{directory}: the directory cannot be listed ({error.strerror}). "
            "Check the path and its permissions."
        ) from error
    for child in children:
        if not _IGNORED_FILE_NAME.fullmatch(child.name):
            yield from (
                _walk_directory(child, (*ancestors, real_path)) if child.is_dir() else [child]
            )


def _read_speaker_directories(directory: Path, need_speakers: bool) -> list[Entry]:
    entries: list[Entry] = []
    for path in find_clips(directory):
        entry_id = path.relative_to(directory).as_posix()
        *labels, _ = unicodedata.normalize("NFC", entry_id).split("/")
        speaker, session, *_ = [*labels, None, None]
        if path.suffix.lower() == ".npz":
            entries += _read_archive_entries(path, entry_id, speaker, session)
        elif speaker or not need_speakers:
            entries.append(Entry(clip=path, id=entry_id, speaker=speaker, session=session))
        else:
            raise CorpusError(
                f"{path}: the clip has no speaker. Move it to {directory / 'NAME' / path.name}, "
                "or list the clips in a manifest.csv with the columns path,speaker."
            )
    return entries


def _read_archive_entries(
    path: Path, archive_id: str, speaker: str | None, session: str | None
) -> Iterator[Entry]:
    try:
        prefixes = list_utterances(path)
    except ClipError:
        prefixes = [""]  # the error is raised again when the clip is loaded
    for prefix in prefixes:
        match = _TEXT_AND_SESSION.fullmatch(prefix)
        text, utterance_session = match.groups() if match else (None, None)
        yield Entry(
            clip=FeatureArrays(path, prefix),
            id=f"{archive_id}[{prefix}]" if prefix else archive_id,
            speaker=speaker or unicodedata.normalize("NFC", path.stem),
            session=session or utterance_session,
            text=text,
        )


def _read_kaldi_directory(directory: Path, need_speakers: bool) -> list[Entry]:
    segments_path, utt2spk_path, text_path = (
        directory / name for name in ("segments", "utt2spk", "text")
    )
    recordings = _read_kaldi_table(directory / "wav.scp", partial(_resolve_recording, directory))
    clips: dict[str, Path] | dict[str, Excerpt] = recordings
    if segments_path.exists():
        clips = _read_kaldi_table(segments_path, partial(_parse_segment, recordings))
    speakers = _read_kaldi_table(utt2spk_path, _parse_speaker) if utt2spk_path.exists() else {}
    texts = _read_kaldi_table(text_path, str) if text_path.exists() else {}
    if need_speakers and (unlabeled := [key for key in clips if key not in speakers]):
        raise CorpusError(
            f"{utt2spk_path}: {unlabeled[0]!r} has no speaker. "
            f"Add the line '{unlabeled[0]} SPEAKER'."
        )
    return [
        Entry(clip=clip, id=key, speaker=speakers.get(key), text=texts.get(key) or None)
        for key, clip in clips.items()
    ]


def _read_kaldi_table[Value](path: Path, parse_value: Callable[[str], Value]) -> dict[str, Value]:
    table: dict[str, Value] = {}
    with open_lines(path) as reader:
        for line in reader.iterate_lines():
            key, value, *_ = *line.strip().split(maxsplit=1), "", ""
            if key in table:
                raise reader.create_error(f"{key!r} is listed twice. Keep one line.")
            try:
                table[key] = parse_value(value)
            except (CorpusError, ClipError) as error:
                raise reader.create_error(str(error)) from error
    return table


def _resolve_recording(directory: Path, value: str) -> Path:
    if value.endswith("|") or value.startswith("|"):
        raise CorpusError(
            f"{value!r} is a command, and commands are never run. Write the path of the file "
            "itself, in any format and at any sample rate."
        )
    if value in ("", "-") or re.search(r"\.ark:\d+", value):
        raise CorpusError(f"{value!r} is not a file. Write the path of an audio or video file.")
    # Kaldi resolves a relative path against the recipe directory, an ancestor of `directory`.
    roots = directory, Path(), *directory.absolute().parents[:2]
    return next(filter(Path.exists, (root / value for root in roots)), directory / value)


def _parse_segment(recordings: dict[str, Path], value: str) -> Excerpt:
    try:
        recording_id, start_field, end_field, *channel_fields = value.split()
        start, end = float(start_field), float(end_field)
        channel = _CHANNEL_INDICES[" ".join(channel_fields).upper()] if channel_fields else None
    except (ValueError, KeyError) as error:
        raise CorpusError(
            f"{value!r} is not a segment. Write UTTERANCE RECORDING START END [CHANNEL], "
            "as in 'a b 0 1.5'. A channel is a 0-based index, or A or B."
        ) from error
    if recording_id not in recordings:
        raise CorpusError(f"the recording {recording_id!r} is not in wav.scp. Add it there.")
    return create_excerpt(recordings[recording_id], start, None if end == -1 else end, channel)


def _parse_speaker(value: str) -> str:
    if len(value.split()) != 1:
        raise CorpusError(f"{value!r} is not one speaker. Write UTTERANCE SPEAKER.")
    return value
