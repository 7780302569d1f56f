"""The report's pictures, with their captions."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, zip_longest

import numpy as np

from linelens.core.layout import Table
from linelens.data.pixels import iter_batches
from linelens.evaluation.against import Against, Changed
from linelens.evaluation.mistakes import Mistake, labels_in_words, mistakes, pictured
from linelens.evaluation.pictures import Picture, fitted
from linelens.evaluation.places import marked_pixels
from linelens.evaluation.scored import Scored
from linelens.frames.frame import Frame
from linelens.frames.view import to_display
from linelens.runtime.captions import answer, caption
from linelens.runtime.explain import Explanation
from linelens.runtime.model import Model
from linelens.runtime.overlay import draw_marks

_EXAMPLES, _CAUGHT, _CHANGED = 6, 6, 12


@dataclass
class Item:
    title: str
    name: str
    pictures: list[Picture]
    lines: Sequence[str] = ()


class Gallery:
    """Draws the images of one evaluation."""

    def __init__(self, model: Model, evaluation: Scored) -> None:
        self._model, self._evaluation = model, evaluation
        self._dataset, self._images = evaluation.dataset, evaluation.images
        self.from_twins = False
        """Whether some mistake that was drawn is not the file's own, but a held-out twin's."""

    def examples(self) -> list[Item]:
        """Images of each class, as the network sees them."""
        view, items = self._model.card.view, []
        for row, frame in self._frames(self._varied(self._images.verdicts != "fault", _EXAMPLES), self._model):
            prepared = self._model.prepare(frame).clip(0, 255).astype(np.uint8)
            items.append(Item(self._labels(row), self._dataset.name_of(row), [fitted(to_display(prepared, view))]))
        return items

    def caught(self) -> list[Item]:
        """Bad parts of each class that the file itself stops, in its own words."""
        stopped = (self._images.is_bad == 1) & np.isin(self._images.verdicts, ("reject", "review"))
        items = []
        for row, frame in self._frames(self._varied(stopped, _CAUGHT), self._model):
            found = self._model.explain(frame)
            if found.result.verdict in ("reject", "review"):
                pictures, said = self._pair(row, found), [caption(found.card, found.result)]
                items.append(Item(f"Labelled {self._labels(row)}", self._dataset.name_of(row), pictures, said))
        return items

    def mistakes(self) -> tuple[list[Item], Table]:
        """Pictures of the gravest mistakes, and a list of all the others."""
        listed, items = mistakes(self._evaluation), {}
        chosen = {mistake.row: mistake for mistake in pictured(listed, self._evaluation.parts)}
        for row, frame in self._frames(list(chosen), self._model):
            mistake, result, found = chosen[row], self._images.results[row], self._model.explain(frame)
            if result.verdict != found.result.verdict or not _alike(result.scores, found.result.scores):
                # The file's map would contradict the caption, so only the twin's own findings are drawn.
                self.from_twins, found = True, Explanation(result, found.card, frame.pixels, bit_depth=found.bit_depth)
            title = f"{mistake.kind}: labelled {self._labels(row)}"
            pictures = self._pair(row, found, mistake.target)
            items[row] = Item(title, self._dataset.name_of(row), pictures, self._told(mistake))
        rest = [
            [self._dataset.name_of(one.row), one.kind, self._labels(one.row), " ".join(self._told(one))]
            for one in listed
            if one.row not in items
        ]
        return list(items.values()), [["file", "mistake", "labelled", "the model"], *rest]

    def changed(self, against: Against) -> list[Item]:
        """The old model's view beside the new one's, for one image of a group."""
        firsts: dict[tuple[int, str], Changed] = {}
        for one in against.changed:
            firsts.setdefault((self._images.groups[one.row], one.part), one)
        chosen, items = {one.row: one for one in list(firsts.values())[:_CHANGED]}, []
        old_frames = dict(self._frames(list(chosen), against.old))
        for row, frame in self._frames(list(chosen), self._model):
            both = {"Old": against.old.explain(old_frames.get(row, frame)), "New": self._model.explain(frame)}
            one, lines = chosen[row], [f"{age}. {caption(own.card, own.result)}" for age, own in both.items()]
            pictures = [fitted(own.overlay()) for own in both.values() if own.pixels is not None]
            title = f"From {one.old} to {one.new}: labelled {self._labels(row)}"
            items += [Item(title, one.file, pictures, lines)] if pictures else []
        return items

    def _frames(self, rows: Sequence[int], model: Model) -> Iterator[tuple[int, Frame]]:
        """Those that can be read, in the order of `rows`."""
        in_order = np.array(sorted(rows), np.int64)
        loads = iter_batches(self._dataset.take(in_order), grey=model.grey)
        frames = dict(zip(in_order.tolist(), chain.from_iterable(load() for load in loads), strict=True))
        return ((row, frames[row]) for row in rows if frames[row].pixels is not None)

    def _varied(self, among: np.ndarray, count: int) -> list[int]:
        """Rows of each class in turn, by a fixed lottery, and one of each group before any second."""
        images = self._images
        rows = np.random.default_rng(0).permutation(np.flatnonzero(among))
        column = next((place for place, target in enumerate(images.targets) if target.good), 0)
        codes = np.nan_to_num(images.truth[rows, column], nan=-1) * images.targets[column].is_class
        by_class = [_firsts_first(rows[codes == code], images.groups) for code in np.unique(codes)]
        return [row for turn in zip_longest(*(own[:count] for own in by_class)) for row in turn if row is not None][
            :count
        ]

    def _labels(self, row: int) -> str:
        return labels_in_words(self._evaluation.card, self._images, row)

    def _pair(self, row: int, found: Explanation, target: str | None = None) -> list[Picture]:
        """The image with the label's outline, and the same with the model's evidence."""
        plain = found.picture().copy()
        if (marked := marked_pixels(self._dataset, row, (plain.shape[0], plain.shape[1]))) is not None:
            draw_marks(plain, marked)
        has_evidence = found.heat or found.result.findings or found.paths.size
        return [fitted(plain), *([fitted(found.overlay(target))] if has_evidence else [])]

    def _told(self, mistake: Mistake) -> list[str]:
        card, parts, result = self._evaluation.card, self._evaluation.parts, self._images.results[mistake.row]
        lines = [caption(card, result)]
        for target in card.targets:
            if target.name == mistake.target and (said := answer(card, result, target)) not in lines[0]:
                lines.insert(0, f"It said {result.outputs[target.name] if target.is_class else said}.")
        if parts.results[mistake.part].verdict != result.verdict:
            lines.append(f"That is for this frame; the video's verdict is {parts.results[mistake.part].verdict}.")
        return lines


def _firsts_first(rows: np.ndarray, groups: np.ndarray) -> list[int]:
    later = np.ones(len(rows), bool)
    later[np.unique(groups[rows], return_index=True)[1]] = False
    return rows[np.argsort(later, kind="stable")].tolist()


def _alike(scores: Iterable[float], others: Iterable[float]) -> bool:
    return all(abs(one - other) <= 1e-3 * (1 + abs(one)) for one, other in zip(scores, others, strict=False))
