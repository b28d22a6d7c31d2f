"""Time and memory of reading and summarizing synthetic scores, compared with llreval.

Usage: python benchmarks/metrics_speed.py [COUNT...]
Each figure is of a whole process, with its start and imports.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

MODEL_COUNT = 1000

WRITE_SCORES_SCRIPT = f"""
import sys, numpy as np
from talkprint.corpus import Scores, write_scores
directory, probe_count = sys.argv[1], int(sys.argv[2]) // {MODEL_COUNT}
speakers = np.arange(probe_count) % {MODEL_COUNT}
values = np.random.default_rng(0).normal(-2, 2, (probe_count, {MODEL_COUNT}))
values[np.arange(probe_count), speakers] += 8
scores = Scores.from_matrix(
    values.round(6),
    probes=[f"clip{{i}}" for i in range(probe_count)],
    probe_speakers=[f"id{{i}}" for i in speakers],
    models=[f"id{{i}}" for i in range({MODEL_COUNT})],
)
write_scores(directory + "/label", scores)
write_scores(directory + "/kaldi", scores, "kaldi", trials=directory + "/trials")
write_scores(directory + "/bob", scores, "bob")
"""
TALKPRINT_SCRIPT = """
import sys
from talkprint.corpus import read_scores
from talkprint.metrics import summarise
summary = summarise(read_scores(*sys.argv[1:]))
print(f"{summary.eer:.6f} {summary.cllr:.6f}")
"""
LLREVAL_SCRIPT = """
import sys, numpy as np
from llreval.quick_eval import scoreslabels_2_eer_cllr_mincllr
labels, values = np.loadtxt(sys.argv[1], unpack=True)
eer, cllr, _ = scoreslabels_2_eer_cllr_mincllr(values, (labels > 0).astype(int))
print(f"{eer:.6f} {cllr:.6f}")
"""
CASES = {
    "`label score`": (TALKPRINT_SCRIPT, "label"),
    "Kaldi, with its trial list": (TALKPRINT_SCRIPT, "kaldi", "trials"),
    "bob": (TALKPRINT_SCRIPT, "bob"),
    "llreval on `label score`: EER, Cllr and minCllr only": (LLREVAL_SCRIPT, "label"),
}


def run_script(code, *arguments):
    """Return the script's seconds, its peak memory in MB and its output."""
    start = time.perf_counter()
    with subprocess.Popen(
        [sys.executable, "-c", code, *arguments], stdout=subprocess.PIPE
    ) as process:
        output = process.stdout.read().decode().strip()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"The script failed with the wait status {status}.")
    megabytes = usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e6 / 1024)
    return time.perf_counter() - start, megabytes, output


def main():
    counts, rows = sys.argv[1:] or ["1000000", "10000000"], {name: [name] for name in CASES}
    for count in counts:
        with tempfile.TemporaryDirectory() as directory:
            run_script(WRITE_SCORES_SCRIPT, directory, count)
            outputs = set()
            for name, (code, *files) in CASES.items():
                seconds, peak_megabytes, output = run_script(
                    code, *(Path(directory, f) for f in files)
                )
                rows[name].append(f"{seconds:.1f} s, {peak_megabytes:.0f} MB")
                outputs.add(output)
        if len(outputs) > 1:
            sys.exit(f"The runs disagree on the EER and Cllr: {outputs}")
    # Imported last, because a child inherits its parent's peak memory.
    from common import print_markdown

    title = "Reading and summarizing synthetic scores, as a whole process"
    print_markdown(
        title, ["Format", *(f"{int(count):,} scores" for count in counts)], rows.values()
    )


if __name__ == "__main__":
    main()
