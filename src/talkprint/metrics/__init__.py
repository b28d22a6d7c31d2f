"""Error rates and their confidence intervals.

A score at or above the threshold is accepted. NaN is a failure to acquire. Rates are fractions.
"""

from talkprint.metrics.bootstrap import Interval, compute_eer_interval, compute_rate_interval
from talkprint.metrics.identification import Searches
from talkprint.metrics.roc import Roc
from talkprint.metrics.summary import Summary, summarise
from talkprint.metrics.verification import Cost, ErrorCounts, act_dcf, cllr, count_errors

__all__ = [
    "Cost",
    "ErrorCounts",
    "Interval",
    "Roc",
    "Searches",
    "Summary",
    "act_dcf",
    "cllr",
    "compute_eer_interval",
    "compute_rate_interval",
    "count_errors",
    "summarise",
]
