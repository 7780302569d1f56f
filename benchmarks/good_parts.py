"""The default from good parts alone, on MVTec AD: from all of them, from 20, and with five defects of one kind added.

python benchmarks/good_parts.py DATA/mvtec OUT
Models are kept in OUT. Only the even-numbered test files were used in development.
"""

import argparse
from pathlib import Path

import cv2
import numpy as np
from measure import machine, show_ratios, side_by_side
from peers import patchcore_calls
from sklearn.metrics import roc_auc_score
from tasks import write_rows

import linelens
from linelens.data.masks import read_mask
from linelens.data.read import read_dataset

ADDED = 5


def trained(path: Path, files: list[Path], seed: int, tune: bool = True) -> linelens.Model:
    if not path.exists():
        rows = [{"file": str(file.absolute()), "label": file.parent.name} for file in files]
        linelens.train(write_rows(path.with_suffix(".csv"), rows), path, good="good", seed=seed, tune=tune)
    return linelens.load(path, threads=1)


def figures(model: linelens.Model, files: list[Path]) -> str:
    results = list(model.stream(files))
    scores, passed = np.array([one.anomaly for one in results]), np.array([one.verdict == "pass" for one in results])
    bad, odd = np.array([[file.parent.name != "good", int(file.stem[:3]) % 2] for file in files], bool).T
    return (
        f"AUROC {roc_auc_score(bad, scores):.3f}, odd files {roc_auc_score(bad[odd], scores[odd]):.3f}; "
        f"{passed[~bad].sum()} of {(~bad).sum()} good and {passed[bad].sum()} of {bad.sum()} bad pass; "
        f"{model.card.settings['body']} {model.card.view.size_hw}, {model.card.results['seconds']:.0f} s"
    )


def places(model: linelens.Model, folder: Path) -> str:
    dataset = read_dataset(folder, known=model.card.targets)
    test, truths, heights = dataset.take(dataset.splits == "test"), [], []
    for file, mask in zip(test.files, test.masks, strict=True):
        heights.append(cv2.resize(model.explain(file).anomaly_map, (128, 128)))
        marked = read_mask(mask) if mask else np.zeros((128, 128))
        truths.append(cv2.resize(np.float32(marked), (128, 128), interpolation=cv2.INTER_AREA) > 0.5)
    found = linelens.evaluate(model, folder).scores.findings
    pixels = roc_auc_score(np.ravel(truths), np.ravel(heights))
    return f"a finding on the defect in {found.on_defect} of {found.rejected} rejected; pixel AUROC {pixels:.3f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("mvtec", "out"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--sets", nargs="+", default=["bottle", "screw"])
    parser.add_argument("--rows", nargs="+", default=["all", "twenty", "five", "speed"])
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--no-tune", action="store_true", help="leave out the tuned branch, which takes longest")
    args = parser.parse_args()
    print(machine())
    for name in args.sets:
        good, test = (sorted((args.mvtec / name / side).glob("*/*")) for side in ("train", "test"))
        for seed in args.seeds:
            model = trained(args.out / f"{name}-{seed}.onnx", good, seed)
            if "all" in args.rows:
                print(f"{name}, seed {seed}: {figures(model, test)}\n  {places(model, args.mvtec / name)}", flush=True)
            if "twenty" in args.rows:
                few = trained(args.out / f"{name}-20-{seed}.onnx", good[20 * seed :][:20], seed)
                print(f"{name} from 20, seed {seed}: {figures(few, test)}", flush=True)
            if "five" in args.rows:
                kind = sorted({file.parent.name for file in test} - {"good"})[seed]
                added = [file for file in test if file.parent.name == kind][::2][:ADDED]
                more = trained(args.out / f"{name}-five-{seed}.onnx", good + added, seed, not args.no_tune)
                others = [file for file in test if file.parent.name != kind]
                print(f"{name}, other kinds than {kind}\n  with none: {figures(model, others)}")
                print(f"  with {ADDED}: {figures(more, others)}", flush=True)
        if "speed" in args.rows:
            image = model.read(good[0]).pixels
            calls = {"linelens": lambda model=model, image=image: model.predict(image)}
            show_ratios(name, side_by_side(calls | patchcore_calls(len(good)), 8))


if __name__ == "__main__":
    main()
