"""Reads trial lists: Kaldi's `ENROLL PROBE target`, VoxCeleb's `1 ENROLL PROBE` and NIST's."""

from dataclasses import dataclass

import numpy as np

from talkprint.core.scores import NameColumn
from talkprint.corpus.tables import (
    HEADER_REMEDY,
    WORD_LABELS,
    NameEncoder,
    find_nist_header,
    parse_label,
    peek_first_row,
    read_pair_table,
)
from talkprint.corpus.text_files import Header, LineReader, PathLike, open_lines

_REMEDY = "Write every line as 'ENROLL PROBE target' (or nontarget), or '1 ENROLL PROBE' (or 0)."


@dataclass(frozen=True, slots=True)
class Trial:
    """One comparison of the model `enrol` with `probe`. `target` is None in an unlabeled list."""

    enrol: str
    probe: str
    target: bool | None


def read_trials(path: PathLike) -> list[Trial]:
    """Return the trials of a trial list, in order.

    Raises:
        CorpusError: The file is unreadable, malformed or ambiguous.
    """
    model_encoder, probe_encoder = NameEncoder(), NameEncoder()
    table = read_trial_table(path, model_encoder, probe_encoder)
    labels = table["label"].tolist() if has_labels(table) else [None] * len(table)
    models = NameColumn(table["model"], list(model_encoder)).tolist()
    probes = NameColumn(table["probe"], list(probe_encoder)).tolist()
    return list(map(Trial, models, probes, labels, strict=True))


def read_trial_table(
    path: PathLike, model_encoder: NameEncoder, probe_encoder: NameEncoder
) -> np.ndarray:
    """Return a structured array (trials,) of "model" and "probe" codes and any "label"."""
    with open_lines(path) as reader:
        if header := find_nist_header(reader):
            return read_pair_table(reader, header, model_encoder, probe_encoder, HEADER_REMEDY)
        return read_pair_table(reader, _infer_header(reader), model_encoder, probe_encoder, _REMEDY)


def _infer_header(reader: LineReader) -> Header:
    line_number, delimiter, cells = peek_first_row(reader)
    first, last = cells[0], cells[-1]
    if len(cells) == 2 and last not in WORD_LABELS:
        columns = ["model", "probe"]
    elif last in WORD_LABELS or parse_label(first) is None:
        columns = ["model", "probe", "label"]
    elif parse_label(last) is None:
        columns = ["label", "model", "probe"]
    else:
        raise reader.create_error(
            f"either {first!r} or {last!r} could be the label. "
            "Write every line as 'ENROLL PROBE target' (or nontarget).",
            line_number,
        )
    return Header(line_number - 1, delimiter, columns)


def has_labels(table: np.ndarray) -> bool:
    """Return whether a structured array has a "label" field."""
    return "label" in (table.dtype.names or ())
