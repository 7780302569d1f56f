"""Each paper as a named set of settings. docs/weld-paper.md and docs/casting-paper.md explain the choices."""

from typing import Any

_PLAIN = {
    "pretrained": False,
    "pooling": "mean",
    "schedule": "constant",
    "oversample": False,
    "folds": 1,
    "full_size": True,
    "watch_epochs": True,
    "refit_values": False,
    "learn_flaws": False,
}

RECIPES: dict[str, dict[str, Any]] = {
    "weld-paper": _PLAIN
    | {
        "model": "mobilenetv2_100",
        "channels": 1,
        "dropout": 0.2,
        "optimiser": "adam",
        "learning_rate": 1e-3,
        "batch_size": 20,
        "epochs": 30,
        "augment": "weld-paper",
        "split": "frame",
        "value_loss": "squared",
        "balance": "pso",
        "pso_fitness": "training",
        "signed_heat": False,
        "use_masks": False,
    },
    "casting-paper": _PLAIN
    | {
        "model": "agents",
        "estimator": "paper",
        "agents": 10,
        "moves": 5,
        "window": 20,
        "trajectories": 3,
        "optimiser": "adam",
        "learning_rate": 0.002,
        "batch_size": 32,
        "epochs": 200,
        "augment": "none",
        "teacher": False,
        "use_masks": False,
    },
}
