"""Count what becomes of parts on a simulated line with late, missing, doubled, renamed and overwritten files.

    python benchmarks/pairing.py --parts 10000

It prints one JSON object, and exits with 1 if an outcome starts with "wrong". The clock is simulated, so the counts
depend on the seed alone. tests/line/simulation.py describes the line.
"""

import argparse
import json
import sys
import tempfile
from pathlib import Path

TESTS = Path(__file__).parents[1] / "tests"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--parts", type=int, default=10_000)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    sys.path += [str(TESTS), str(TESTS / "line")]
    from simulation import TROUBLES, simulate

    outcomes = {}
    for title, named in (("with part ids", True), ("without", False)):
        with tempfile.TemporaryDirectory() as folder:
            outcomes[title] = simulate(folder, args.parts, args.seed, named=named)
    print(json.dumps({"parts": args.parts, "seed": args.seed, "troubles_percent": TROUBLES} | outcomes))
    sys.exit(any(outcome.startswith("wrong") for counts in outcomes.values() for outcome in counts))


if __name__ == "__main__":
    main()
