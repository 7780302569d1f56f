"""`--balance pso`: search for the exponent A that weighs the class loss against the value loss."""

from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import torch
from msgspec import Struct, structs

from linelens.core.console import say
from linelens.core.targets import is_mixed
from linelens.jobs.pool import Pool
from linelens.training.fitting.answers import predict
from linelens.training.fitting.candidate import WATCHED_ROWS, Candidate
from linelens.training.fitting.defaults import candidate_for
from linelens.training.fitting.loop import fit
from linelens.training.fitting.objective import fitness
from linelens.training.fitting.pso import swarm
from linelens.training.planning.plan import plan_run
from linelens.training.run import Run
from linelens.training.settings import Settings

BOUNDS = (-2.0, 2.0)
SHORT_EPOCH_STEPS = 200


class BalanceJob(Struct, frozen=True):
    data: tuple[str, ...]
    data_key: str
    settings: Settings
    balance: float


@lru_cache(maxsize=1)
def _candidate(data: tuple[str, ...], data_key: str, settings: Settings) -> Candidate:
    """A worker decodes the images once, for all its trials."""
    return candidate_for(plan_run(data, settings), settings)


def score_balance(job: BalanceJob) -> float:
    """Eq. 6 after one epoch. Every trial starts from the same weights and sees the same batches."""
    candidate = _candidate(job.data, job.data_key, job.settings)
    fold, on_training = candidate.plan.folds[0], job.settings.pso_fitness == "training"
    epoch = max(1, len(fold.fitted) // (job.settings.batch_size or 1))
    settings = structs.replace(candidate.settings, balance=job.balance)
    lesson = candidate.lesson(
        fold.fitted, settings=settings, steps=epoch if on_training else min(epoch, SHORT_EPOCH_STEPS)
    )
    rows = fold.fitted if on_training else fold.held[:: 1 + len(fold.held) // WATCHED_ROWS]
    threads = torch.get_num_threads()
    torch.set_num_threads(1)  # sums then come out alike on any worker
    try:
        network = candidate.build()
        fit(network, lesson)
        return fitness(predict(network, lesson.examples, rows).outputs, lesson.examples.labels[rows], network.targets)
    finally:
        torch.set_num_threads(threads)


def settle_balance(candidate: Candidate, run: Run, seconds: float) -> tuple[float, list[dict[str, Any]]]:
    """A, and the iterations of the search for it, if the settings ask for one."""
    settings, plan = candidate.settings, candidate.plan
    if settings.balance != "pso":
        return settings.balance, []
    search: list[dict[str, Any]] = []
    if not candidate.balances_losses:
        say(f"There is nothing for PSO to balance: {settings.model} fits each target by itself.")
    elif not is_mixed(plan.dataset.targets):
        say("There is nothing for PSO to balance: that takes both class and value targets.")
    else:
        data, key, until = plan.sources, plan.key, run.seconds_left - seconds
        with Pool(settings.threads, settings.cluster, run.workspace / "pso.jsonl") as pool:

            def scores(positions: list[float]) -> Iterator[float]:
                return pool.map(score_balance, [BalanceJob(data, key, settings, position) for position in positions])

            shape = {"particles": settings.pso_particles, "iterations": settings.pso_iterations, "seed": settings.seed}
            try:
                for state in swarm(scores, BOUNDS, **shape):
                    search.append(state)
                    say("PSO {iteration}: A = {best_position:.4f}, fitness {best_fitness:.4f}".format(**state))
                    if run.stop.is_set() or run.seconds_left < until:
                        break
            except BaseException:
                if not run.stop.is_set():  # Ctrl-C reaches the workers too
                    raise
        _candidate.cache_clear()
    return search[-1]["best_position"] if search else 0.0, search
