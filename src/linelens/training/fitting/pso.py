"""Particle swarm optimisation in one dimension, as in the weld paper's Eq. 2 and 3."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np


def swarm(
    fitness: Callable[[list[float]], Iterable[float]],
    bounds: tuple[float, float],
    *,
    particles: int = 5,
    iterations: int = 30,
    c1: float = 0.5,
    c2: float = 0.5,
    inertia: float = 0.8,
    seed: int = 0,
) -> Iterator[dict[str, Any]]:
    """Maximise `fitness`, which scores all the particles of an iteration at once. Yields each iteration's state."""
    random = np.random.default_rng(seed)
    positions = random.uniform(*bounds, particles)
    velocities = random.uniform(-1, 1, particles) * (bounds[1] - bounds[0]) / 4
    best_positions, best_scores = positions.copy(), np.full(particles, -np.inf)
    for iteration in range(1, iterations + 1):
        scores = np.array(list(fitness(positions.tolist())))
        better = scores > best_scores
        best_positions[better], best_scores[better] = positions[better], scores[better]
        leader = best_positions[best_scores.argmax()]
        yield {
            "iteration": iteration,
            "positions": positions.tolist(),
            "fitnesses": scores.tolist(),
            "best_position": float(leader),
            "best_fitness": float(best_scores.max()),
        }
        r1, r2 = random.random((2, particles))
        velocities = inertia * velocities + c1 * r1 * (best_positions - positions) + c2 * r2 * (leader - positions)
        positions = np.clip(positions + velocities, *bounds)
