"""What becomes of a kind of defect that training never saw: each TIG class is withheld in turn.

python benchmarks/unseen_defects.py DATA/tig OUT
"""

import argparse
from collections import Counter
from pathlib import Path

from tasks import read_rows, write_rows

import linelens

GOOD = "good weld"
QUICK = {"model": "patches", "tune": False, "report": False}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("tig", "out"):
        parser.add_argument(name, type=Path)
    args = parser.parse_args()
    rows = read_rows(args.tig / "labels.csv")
    for state in sorted({row["state"] for row in rows} - {GOOD}):
        table = write_rows(args.out / "without.csv", [row for row in rows if row["state"] != state])
        model = linelens.train(table, args.out / "without.onnx", targets="state", group="run", good=GOOD, **QUICK)
        verdicts = Counter(model.predict(row["file"]).verdict for row in rows if row["state"] == state)
        print(f"{state}: {dict(verdicts)}", flush=True)


if __name__ == "__main__":
    main()
