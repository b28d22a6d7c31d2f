"""Reads and writes score files: `label score`, and those of Kaldi, WeSpeaker, NIST and bob."""

import csv
import re
from pathlib import Path
from typing import Literal

import numpy as np

from talkprint.core.scores import NameColumn, Scores
from talkprint.core.text import escape_csv_formula
from talkprint.corpus.tables import (
    HEADER_REMEDY,
    WORD_LABELS,
    NameEncoder,
    create_label_column,
    create_name_column,
    create_score_column,
    find_nist_header,
    peek_first_row,
    read_named_table,
    read_pair_table,
)
from talkprint.corpus.text_files import DELIMITERS, Header, LineReader, PathLike, open_lines
from talkprint.corpus.trials import has_labels, read_trial_table
from talkprint.errors import CorpusError

type ScoreFormat = Literal["label", "kaldi", "bob"]

# Versions of bob name the probe and the model differently. The first name present is used.
_BOB_PROBE_COLUMNS = "probe_template_id", "probe_reference_id", "probe_key"
_BOB_MODEL_COLUMNS = "bio_ref_template_id", "bio_ref_reference_id", "bio_ref_subject_id"
_BOB_SPEAKER_COLUMNS = "probe_subject_id", "bio_ref_subject_id"
_BOB_COLUMNS_BY_COUNT = {  # the four-column and five-column formats, which have no header
    4: ["bio_ref_subject_id", "probe_subject_id", "probe_key", "score"],
    5: ["bio_ref_subject_id", "bio_ref_template_id", "probe_subject_id", "probe_key", "score"],
}
_FORMULA_ESCAPE = re.compile(r"^'(?=\s*[-=+@])")
_SCORE_REMEDY = "A score is a number such as -0.5, or nan for a failure to acquire."


def read_scores(path: PathLike, trials: PathLike | None = None) -> Scores:
    """Read a score file, detecting its format.

    Args:
        path: The score file.
        trials: The labeled trial list, which Kaldi's and NIST's scores require. The result
            follows its order, and a trial without a score is a failure to acquire.

    Raises:
        CorpusError: A file is unreadable, malformed or ambiguous.
    """
    with open_lines(path) as reader:
        if trials is not None:
            return _read_listed_scores(reader, trials)
        if header := _find_nist_score_header(reader):
            if "label" not in header.columns:
                message = "NIST scores have no labels. Pass their key as the trial list."
                raise reader.create_error(message, header.line_number)
            return _read_labeled_pairs(reader, header)
        if header := reader.find_header({"score", *_BOB_SPEAKER_COLUMNS}.issubset):
            return _read_bob_scores(reader, header)
        if header := reader.find_header({"label", "score"}.issubset, DELIMITERS + " "):
            return _read_labeled_scores(reader, header)
        return _read_headerless_scores(reader)


def _find_nist_score_header(reader: LineReader) -> Header | None:
    if (header := find_nist_header(reader)) and "score" not in header.columns:
        message = "the header has no LLR column. Pass a system output as the score file."
        raise reader.create_error(message, header.line_number)
    return header


def _get_wespeaker_columns(cells: list[str]) -> list[str] | None:
    """Recognize `ENROLL PROBE SCORE LABEL`, which further values may follow."""
    is_wespeaker = len(cells) >= 4 and cells[3] in WORD_LABELS
    return ["model", "probe", "score", "label", *[""] * (len(cells) - 4)] if is_wespeaker else None


def _read_headerless_scores(reader: LineReader) -> Scores:
    line_number, delimiter, cells = peek_first_row(reader)
    if "score" in cells or _BOB_SPEAKER_COLUMNS[0] in cells:
        raise reader.create_error(
            f"the columns are {', '.join(cells)}. "
            f"Use label and score, or bob's {', '.join(_BOB_SPEAKER_COLUMNS)} and score.",
            line_number,
        )
    if columns := _get_wespeaker_columns(cells):
        return _read_labeled_pairs(reader, Header(line_number - 1, delimiter, columns))
    if columns := _BOB_COLUMNS_BY_COUNT.get(len(cells)):
        scores = _read_bob_scores(reader, Header(line_number - 1, delimiter, columns))
        if not scores.targets.any():
            raise reader.create_error(
                f"with {len(cells)} values a line these are bob's scores, but no claimed id equals "
                "its real id. If the last value is a label, write target or nontarget.",
                line_number,
            )
        return scores
    if len(cells) == 3:
        raise reader.create_error(
            f"{' '.join(cells)[:200]!r} has three values. Write 'LABEL SCORE', or if these are "
            "Kaldi scores (ENROLL PROBE SCORE), pass their trial list too.",
            line_number,
        )
    columns = ["score", "label"] if cells[-1] in WORD_LABELS else ["label", "score"]
    return _read_labeled_scores(reader, Header(line_number - 1, delimiter, columns))


def _read_labeled_scores(reader: LineReader, header: Header) -> Scores:
    remedy = "Each line needs a label (1 for a target, -1 or 0 for a non-target) and a score."
    columns = [create_label_column(), create_score_column(header.delimiter)]
    table = read_named_table(reader, header, columns, f"{remedy} {_SCORE_REMEDY}")
    return Scores(table["score"].copy(), table["label"].copy())


def _read_bob_scores(reader: LineReader, header: Header) -> Scores:
    probe_column = next((name for name in _BOB_PROBE_COLUMNS if name in header.columns), "")
    model_column = next(name for name in _BOB_MODEL_COLUMNS if name in header.columns)
    encoders = {name: NameEncoder() for name in (probe_column, model_column) if name}
    encoders |= dict.fromkeys(_BOB_SPEAKER_COLUMNS, NameEncoder())
    columns = [create_name_column(name, encoder) for name, encoder in encoders.items()]
    columns.append(create_score_column(header.delimiter))
    table = read_named_table(reader, header, columns, f"{HEADER_REMEDY} {_SCORE_REMEDY}")
    names = {
        column: NameColumn(table[column], [_FORMULA_ESCAPE.sub("", name) for name in encoder])
        for column, encoder in encoders.items()
    }
    probe_speakers, model_speakers = (names[name] for name in _BOB_SPEAKER_COLUMNS)
    targets = probe_speakers.codes == model_speakers.codes
    # The speaker columns share one encoder, which also holds the speakers that have no model.
    models = names[model_column].remove_unused_names()
    probes = names.get(probe_column)
    return Scores(table["score"], targets, probes, probe_speakers, models, model_speakers)


def _read_labeled_pairs(reader: LineReader, header: Header) -> Scores:
    model_encoder, probe_encoder = NameEncoder(), NameEncoder()
    remedy = f"Each line needs a model, a probe, a score and target or nontarget. {_SCORE_REMEDY}"
    table = read_pair_table(reader, header, model_encoder, probe_encoder, remedy)
    return _create_pair_scores(table["score"].copy(), table, model_encoder, probe_encoder)


def _create_pair_scores(
    values: np.ndarray, trials: np.ndarray, model_encoder: NameEncoder, probe_encoder: NameEncoder
) -> Scores:
    probes = NameColumn(trials["probe"], list(probe_encoder)).remove_unused_names()
    models = NameColumn(trials["model"], list(model_encoder)).remove_unused_names()
    return Scores(values, trials["label"].copy(), probes=probes, models=models)


def _read_listed_scores(reader: LineReader, trials_path: PathLike) -> Scores:
    model_encoder, probe_encoder = NameEncoder(), NameEncoder()
    trials = read_trial_table(trials_path, model_encoder, probe_encoder)
    if not has_labels(trials):
        raise CorpusError(
            f"{trials_path}: the trials have no labels. End each line in target or nontarget, "
            "or pass NIST's key, which has a targettype column."
        )
    if not (header := _find_nist_score_header(reader)):
        line_number, delimiter, cells = peek_first_row(reader)
        columns = _get_wespeaker_columns(cells) or ["model", "probe", "score"]
        header = Header(line_number - 1, delimiter, columns)
    remedy = f"With a trial list, write every line as 'ENROLL PROBE SCORE'. {_SCORE_REMEDY}"
    table = read_pair_table(reader, header, model_encoder, probe_encoder, remedy)
    keys, values, trial_keys = _encode_pairs(table), table["score"].copy(), _encode_pairs(trials)
    del table
    if not np.array_equal(keys, trial_keys):
        names = list(model_encoder), list(probe_encoder)
        values = _look_up_scores(reader.path, trial_keys, keys, values, *names)
    return _create_pair_scores(values, trials, model_encoder, probe_encoder)


def _look_up_scores(
    path: PathLike,
    trial_keys: np.ndarray,
    keys: np.ndarray,
    values: np.ndarray,
    model_names: list[str],
    probe_names: list[str],
) -> np.ndarray:
    """Return the value for each of `trial_keys`, or NaN. Sorts `keys` and `values` in place."""
    values[:] = values[np.argsort(keys)]
    keys.sort()
    duplicates = np.flatnonzero(keys[1:] == keys[:-1])
    conflicts = duplicates[~np.isclose(values[duplicates], values[duplicates + 1], equal_nan=True)]
    if conflicts.size:
        index = conflicts[0]
        model, probe = divmod(int(keys[index]), 1 << 32)
        raise CorpusError(
            f"{path}: '{model_names[model]} {probe_names[probe]}' has two scores, "
            f"{values[index]} and {values[index + 1]}. Keep one."
        )
    indices = np.searchsorted(keys[:-1], trial_keys)
    has_score = keys[indices] == trial_keys
    if not has_score.any():
        raise CorpusError(
            f"{path}: the file scores none of the listed trials. "
            "Check that both files name the enrollment first and the probe second."
        )
    return np.where(has_score, values[indices], np.nan)


def _encode_pairs(table: np.ndarray) -> np.ndarray:
    return table["model"].astype(np.int64) << 32 | table["probe"]


def write_scores(
    path: PathLike, scores: Scores, format: ScoreFormat = "label", *, trials: PathLike | None = None
) -> None:
    """Write `scores` at full precision.

    Args:
        format: "label", "kaldi" (which needs model and probe names) or "bob" (speakers too).
        trials: If given, the path at which to write a Kaldi trial list as well.

    Raises:
        CorpusError: `format` is unknown, `scores` lacks its names, or a file cannot be written.
    """
    values = scores.values.tolist()
    if format == "label":
        _write_columns(path, " ", [np.where(scores.targets, 1, -1).tolist(), values])
    elif format == "kaldi":
        _write_columns(path, " ", [*_build_kaldi_columns(path, scores), values])
    elif format == "bob":
        columns = _build_bob_columns(path, scores) | {"score": values}
        _write_columns(path, ",", [[name, *column] for name, column in columns.items()])
    else:
        raise CorpusError(f"{path}: format must be label, kaldi or bob, got {format!r}.")
    if trials is not None:
        labels = ["target" if target else "nontarget" for target in scores.targets.tolist()]
        _write_columns(trials, " ", [*_build_kaldi_columns(trials, scores), labels])


def _build_kaldi_columns(path: PathLike, scores: Scores) -> list[list[str]]:
    if scores.models is None or scores.probes is None:
        raise CorpusError(f"{path}: the scores name no models and probes. Use the label format.")
    return [_replace_whitespace(path, column).tolist() for column in (scores.models, scores.probes)]


def _replace_whitespace(path: PathLike, column: NameColumn) -> NameColumn:
    name_by_token: dict[str, str] = {}
    tokens = ["_".join(name.replace('"', "'").split()) for name in column.names]
    for name, token in zip(column.names, tokens, strict=True):
        if name_by_token.setdefault(token, name) != name:
            raise CorpusError(
                f"{path}: {name!r} and {name_by_token[token]!r} both become {token!r}, because "
                "Kaldi names cannot contain spaces. Rename one, or use bob's format."
            )
    return NameColumn(column.codes, tokens)


def _build_bob_columns(path: PathLike, scores: Scores) -> dict[str, list]:
    model_speakers = scores.model_speakers or scores.models
    if not (scores.probes and scores.probe_speakers and scores.models and model_speakers):
        raise CorpusError(f"{path}: the scores name no speakers. Use the label format.")
    columns = {
        "probe_template_id": scores.probes,
        "probe_subject_id": scores.probe_speakers,
        "bio_ref_template_id": scores.models,
        "bio_ref_subject_id": model_speakers,
    }
    return {
        header: NameColumn(
            column.codes, [str(escape_csv_formula(n)) for n in column.names]
        ).tolist()
        for header, column in columns.items()
    }


def _write_columns(path: PathLike, delimiter: str, columns: list[list]) -> None:
    try:
        with Path(path).open("w", encoding="utf-8", newline="") as file:
            writer = csv.writer(file, delimiter=delimiter, lineterminator="\n")
            writer.writerows(zip(*columns, strict=True))
    except OSError as error:
        raise CorpusError(
            f"{path}: the file cannot be written ({error.strerror}). Check its directory."
        ) from error
