"""`agents` on the casting set: test errors, speed against GhostNet, and what helps on the validation images.

python benchmarks/agents.py DATA/casting OUT
"""

import argparse
from pathlib import Path
from typing import Any

import cv2
from measure import machine, show_ratios, side_by_side
from peers import peer_calls

import linelens

ABLATIONS: dict[str, dict[str, Any]] = {
    "the default": {},
    "no teacher": {"teacher": False},
    "no loss at earlier steps": {"step_losses": False},
    "no reward baseline": {"reward_baseline": False},
    "no entropy bonus": {"entropy": 0},
    "step lengths": {"step_lengths": True},
    "window shapes": {"window_shapes": True},
    "attention": {"attention": True},
}


def _test(data: Path, path: Path, **options: Any) -> None:
    model = linelens.train(data, path, model="agents", good="ok_front", **options)
    score = linelens.evaluate(model, data / "test").all_images.targets["label"]
    f1 = ", ".join(f"{name} {one.f1:.4f}" for name, one in score.classes.items())
    seen = model.explain(min((data / "test").rglob("*.jpeg"))).seen_share
    seconds, steps = model.card.results["seconds"], model.card.settings["steps"]
    print(
        f"{options}: {score.errors} errors of {score.count}; F1 {f1}; {seen:.0%} seen; {steps} steps, {seconds:.0f} s"
    )


def paper_shape(data: Path, out: Path, threads: int | None) -> None:
    _test(data, out / "agents-10-5-20.onnx", agents=10, moves=5, window=20, size="300x300", minutes=30, threads=threads)


def default(data: Path, out: Path, threads: int | None) -> None:
    _test(data, out / "agents.onnx", threads=threads)


def speed(data: Path, out: Path, threads: int | None) -> None:
    image = cv2.imread(str(min((data / "test").rglob("*.jpeg"))), cv2.IMREAD_GRAYSCALE)
    best, shaped = (linelens.load(out / name, threads=1) for name in ("agents.onnx", "agents-10-5-20.onnx"))
    ours = {"linelens": lambda: best.predict(image), "linelens, N=10 T=5 w=20": lambda: shaped.predict(image)}
    show_ratios("predict(array) against bare GhostNet", side_by_side(ours | peer_calls("ghostnet_100", (300, 300), 3)))


def ablation(data: Path, out: Path, threads: int | None) -> None:
    for name, change in ABLATIONS.items():
        options = {"model": "agents", "good": "ok_front", "steps": 1000, "threads": threads} | change
        last = linelens.train(data, out / "ablation.onnx", report=False, **options).card.results["curves"][-1]
        print(f"{name}: validation balanced accuracy {last['val_score']:.4f}, loss {last['val_loss']:.3f}", flush=True)


def main() -> None:
    rows = {row.__name__: row for row in (paper_shape, default, speed, ablation)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--rows", nargs="+", choices=rows, default=list(rows))
    parser.add_argument("--threads", type=int)
    args = parser.parse_args()
    print(machine())
    for row in args.rows:
        rows[row](args.data, args.out, args.threads)


if __name__ == "__main__":
    main()
