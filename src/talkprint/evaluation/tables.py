"""Formats results as the tables of the terminal, the HTML report, Markdown and CSV."""

import csv
import io
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from talkprint.core.text import escape_csv_formula
from talkprint.evaluation.attacks import AttackResult
from talkprint.evaluation.jobs import FUSED
from talkprint.evaluation.measures import Proportion, Result, SpeakerResult, sort_by_error_rate
from talkprint.metrics import Interval

MAX_SPEAKER_ROWS = 5  # for each system
DECISION_HEADERS = {
    "true_accepts": "True accepts",
    "genuine_unsure": "Genuine unsure",
    "genuine_stopped": "Genuine blocked by PAD",
    "false_accepts": "False accepts",
    "impostors_unsure": "Impostors unsure",
    "matched": "Correct matches",
    "mismatched": "Wrong matches",
    "strangers_matched": "Non-mated matches",
}


@dataclass(frozen=True)
class Table:
    """Formatted cells by column header. The first `label_column_count` columns identify a row."""

    title: str
    caption: str
    rows: Sequence[Mapping[str, str]]
    label_column_count: int

    @property
    def headers(self) -> list[str]:
        return list(self.rows[0])

    def to_markdown(self) -> str:
        """Return the table, without its title and caption."""
        rule = ["---" if i < self.label_column_count else "--:" for i in range(len(self.headers))]
        headers = map(escape_markdown, self.headers)
        rows = [headers, rule, *(map(escape_markdown, row.values()) for row in self.rows)]
        return "".join(f"| {' | '.join(row)} |\n" for row in rows)


def escape_markdown(text: str) -> str:
    """Return `text` on one line, with Markdown and HTML syntax escaped."""
    return re.sub(r"([\\`*_<>|~\[\]&])", r"\\\1", " ".join(text.split()))


def build_overview_table(results: Sequence[Result]) -> Table:
    """Return a row for each system and part, with errors and EER columns for each condition."""
    rows: dict[tuple[str, str], dict[str, str]] = {}
    caption = "The equal error rate of verification."
    for result in results:
        labels = {"System": result.system, "Part": result.part}
        row = rows.setdefault((result.system, result.part), labels)
        if identification := result.summary.identification:
            row[f"{result.condition.label}: errors"] = str(identification.errors)
            caption = (
                f"Rank-1 identification errors in {identification.probes} mated probes, "
                "and the equal error rate of verification."
            )
        row[f"{result.condition.label}: EER %"] = _format_percent(result.summary.eer)
    return Table("Overview", caption, list(rows.values()), 2)


def build_accuracy_table(results: Sequence[Result]) -> Table:
    """Return a row of identification and verification metrics for each of `results`."""
    rows = []
    for result in results:
        summary, row = result.summary, _build_row_labels(result) | {"Part": result.part}
        if identification := summary.identification:
            row["Errors"] = f"{identification.errors}/{identification.probes}"
            row["Rank-1 %"] = _format_interval(identification.rank1, identification.rank1_interval)
            if identification.strangers:
                row["FNIR % at 1 % FPIR"] = _format_percent(identification.fnir_at_fpir["0.01"])
        row |= {
            "EER %": _format_interval(summary.eer, summary.eer_interval),
            "FNMR % at 1 % FMR": _format_percent(summary.fnmr_at_fmr["0.01"]),
            "minDCF": _format_number(summary.min_dcf, 3),
            "actDCF": _format_number(summary.act_dcf, 3),
            "Cllr": _format_number(summary.cllr, 3),
            "Failed trials": str(summary.failures),
        }
        rows.append(row)
    caption = (
        f"{summary.targets} target and {summary.nontargets} non-target trials per row. In "
        "parentheses, 95 % intervals from resampling speakers. The EER is that of the ROC convex "
        f"hull, and the DCFs are normalized, at a target prior of {summary.cost.prior:g}. "
        "A failed trial counts as a rejection, except in Cllr."
    )
    return Table("Accuracy", caption, rows, 3)


def build_decision_table(results: Sequence[Result]) -> Table:
    """Return a row of decision rates for each fused result."""
    rows = [
        _build_row_labels(result)
        | {
            header: _format_proportion(result.verdicts[key])
            for key, header in DECISION_HEADERS.items()
            if key in result.verdicts
        }
        for result in results
        if result.part == FUSED
    ]
    caption = (
        "The decisions of verify (accepts) and identify (matches) at their default settings. "
        "PAD is presentation attack detection. A non-mated probe's speaker is not enrolled."
    )
    return Table("Decisions", caption, rows, 2)


def build_attack_tables(results: Sequence[AttackResult]) -> list[Table]:
    """Return one table, or none if `results` is empty."""
    rows = [
        {
            "System": result.system,
            "Attack": result.attack,
            "Accepted (IAPMR)": _format_proportion(result.accepted),
            "APCER (genuine: BPCER)": _format_proportion(result.misclassified),
            "Accepted without PAD": _format_proportion(result.unchecked),
            "Blocked by": ", ".join(
                f"{k} {count}" for k, count in sorted(result.stopped_by.items())
            ),
        }
        for result in results
    ]
    caption = (
        "Attacks made from the clean probes, each claiming the person it shows. The genuine row is "
        "the unmodified probes, so its accept rates differ by the false rejections of PAD. APCER "
        "and BPCER (ISO/IEC 30107-3) are the errors of PAD alone, whatever the scores."
    )
    return [Table("Attacks", caption, rows, 2)] if rows else []


def build_speaker_table(results: Sequence[Result]) -> Table:
    """Return each system's speakers with the highest error rates over all conditions."""
    by_system: dict[str, dict[str, list[SpeakerResult]]] = {}
    for result in results:
        for speaker in result.speakers:
            by_system.setdefault(result.system, {}).setdefault(speaker.name, []).append(speaker)
    rows = []
    for system, by_name in by_system.items():
        speakers = sort_by_error_rate(map(SpeakerResult.pool_conditions, by_name.values()))
        rows += [
            {
                "System": system,
                "Speaker": speaker.name,
                "Errors": f"{speaker.errors}/{speaker.probes}",
                "Failed probes": str(speaker.failures),
                "Mean target LLR": _format_number(speaker.mean_llr, 1),
                "Minimum margin": _format_number(speaker.least_margin, 1),
            }
            for speaker in speakers[:MAX_SPEAKER_ROWS]
        ]
    caption = (
        "Fused scores over all conditions, by error rate and then by mean target LLR. "
        "A margin is a probe's target LLR minus its top non-target LLR."
    )
    return Table("Speakers with the most errors", caption, rows, 2)


def format_csv(results: Sequence[Result]) -> str:
    """Return a row for each result, with its JSON values under dotted keys, except `speakers`."""
    rows = [dict(_flatten_value(result.as_dict() | {"speakers": {}})) for result in results]
    text = io.StringIO()
    writer = csv.DictWriter(text, list({key: None for row in rows for key in row}))
    writer.writeheader()
    writer.writerows({key: escape_csv_formula(value) for key, value in row.items()} for row in rows)
    return text.getvalue()


def _flatten_value(value: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    if isinstance(value, Interval):
        value = {"low": value.low, "high": value.high}
    elif isinstance(value, list):
        value = dict(enumerate(value, 1))
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _flatten_value(item, f"{prefix}.{key}" if prefix else key)
    else:
        yield prefix, value


def _build_row_labels(result: Result) -> dict[str, str]:
    return {"System": result.system, "Condition": result.condition.label}


def _format_percent(rate: float) -> str:
    return f"{100 * rate:.2f}" if 0 < rate < 0.01 else f"{100 * rate:.1f}"


def _format_interval(rate: float, interval: Interval) -> str:
    return f"{_format_percent(rate)} ({100 * interval.low:.1f}\N{EN DASH}{100 * interval.high:.1f})"


def _format_proportion(proportion: Proportion) -> str:
    return f"{proportion.count}/{proportion.of} ({_format_percent(proportion.rate)} %)"


def _format_number(value: float | None, decimal_count: int) -> str:
    return "n/a" if value is None else f"{value:.{decimal_count}f}"
