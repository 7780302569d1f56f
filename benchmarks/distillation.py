"""Whether `compact` gains from imitating a pretrained network, as `auto` has it do on large sets.

python benchmarks/distillation.py OUT
Uses only ELPV's training cells. Without their blocks they count as a large set, on which `compact` loses.
"""

import argparse
import math
import tempfile
from pathlib import Path

from tasks import tasks

from linelens.experiments.auto import REFERENCE_FOR_VALUES, Outcome
from linelens.training.candidate import candidate_for
from linelens.training.plan import plan_run
from linelens.training.settings import resolve_settings
from linelens.training.trial import Run, run_trial


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1])
    args = parser.parse_args()
    task = tasks(args.out, args.out, args.out)["elpv"]()
    for seed in args.seeds:
        settings = resolve_settings(targets=task.options["targets"], size=150, seed=seed, folds=1)
        plan = plan_run(task.train, settings)
        compact = candidate_for(plan, settings, model="compact", steps=4000)
        with tempfile.TemporaryDirectory() as folder:
            run = Run(Path(folder))
            teacher = run_trial(candidate_for(plan, settings, model=REFERENCE_FOR_VALUES, steps=800), run, math.inf)
            trials = {"teacher": teacher, "alone": run_trial(compact, run, math.inf)}
            trials["distilled"] = run_trial(compact, run, math.inf, teacher=teacher)
        for name, trial in trials.items():
            outcome = Outcome(trial, 0, name)
            print(seed, outcome.row(outcome), f"on {len(trial.rows)} validation cells", flush=True)


if __name__ == "__main__":
    main()
