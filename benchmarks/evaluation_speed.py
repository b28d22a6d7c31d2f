"""Times `talkprint evaluate` at five noise levels, with the report: cold, then from its cache.

Usage: python benchmarks/evaluation_speed.py [SYSTEM]
"""

import subprocess
import sys
import tempfile
from functools import partial

from common import TIMIT, measure_seconds, print_markdown
from paths import DATA


def main():
    system = sys.argv[1] if len(sys.argv) > 1 else "wark-static"
    with tempfile.TemporaryDirectory() as directory:
        command = [sys.executable, "-m", "talkprint", "evaluate", DATA / "deepfake-timit"]
        command += [f"--system={system}", "--snr=20,10,0,-10"]
        command += [f"--cache={directory}/cache", f"--output={directory}/report"]
        run_once = partial(subprocess.run, command, stdout=subprocess.DEVNULL, check=True)
        cells = [f"{measure_seconds(run_once):.0f} s" for _ in range(2)]
    title = f"{TIMIT}, 220 videos at five noise levels, report included"
    print_markdown(title, ["System", "Cold", "From the cache"], [[f"`{system}`", *cells]])


if __name__ == "__main__":
    main()
