import math

import numpy as np
import pytest
from parts import QUICK

from linelens.training.fitting.balance import BalanceJob, score_balance, settle_balance
from linelens.training.fitting.defaults import candidate_for
from linelens.training.fitting.pso import swarm
from linelens.training.planning.plan import plan_run
from linelens.training.run import Run
from linelens.training.settings import resolve_settings


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("function", "optimum"),
    [
        (lambda x: -((x + 0.9347) ** 2), -0.9347),
        (lambda x: -abs(x - 1.5), 1.5),
        (lambda x: x, 2.0),
        (lambda x: math.cos(2 * math.pi * (x - 0.3)) - (x - 0.3) ** 2, 0.3),
    ],
)
def test_swarm_finds_known_optima(function, optimum, seed):
    states = list(swarm(lambda positions: map(function, positions), (-2, 2), seed=seed))
    assert len(states) == 30
    assert states[-1]["best_position"] == pytest.approx(optimum, abs=0.02)
    assert (np.diff([state["best_fitness"] for state in states]) >= 0).all()


def test_trials_are_repeatable_in_any_process_and_survive_a_restart(parts, tmp_path):
    options = {key: value for key, value in QUICK.items() if key != "report"} | {"threads": 2}
    settings = resolve_settings(**options, balance="pso", pso_particles=2, pso_iterations=2)
    plan = plan_run(parts, settings)
    candidate = candidate_for(plan, settings)
    job_settings = candidate.settings
    balance, search = settle_balance(candidate, Run(tmp_path), math.inf)
    assert balance == search[-1]["best_position"]
    here = score_balance(BalanceJob(plan.sources, plan.key, job_settings, search[0]["positions"][1]))
    assert here == pytest.approx(search[0]["fitnesses"][1], abs=1e-6)

    journal = (tmp_path / "pso.jsonl").read_text()
    assert len(journal.split()) >= 3
    assert settle_balance(candidate_for(plan, settings), Run(tmp_path), math.inf) == (balance, search)
    assert (tmp_path / "pso.jsonl").read_text() == journal
