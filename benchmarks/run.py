"""Every speed and memory figure, as one table. Name some parts to run only those."""

import subprocess
import sys
from pathlib import Path

from measure import print_header

PARTS = (
    "auc",
    "commands",
    "lakehouse",
    "stored_path",
    "passes",
    "replays",
    "small_batches",
    "late_labels",
    "interfaces",
    "releases",
    "dashboard",
    "fleet",
    "posting",
    "scaling",
    "on_spark",
)

print_header()
sys.stdout.flush()
for part in sys.argv[1:] or PARTS:  # a process each, so that one's memory and imports do not weigh on the next
    subprocess.run([sys.executable, "-c", f"import {part}; {part}.main()"], cwd=Path(__file__).parent, check=True)
