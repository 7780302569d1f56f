"""The patch model as a candidate."""

import copy
import time
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, cast

import numpy as np
import torch
from msgspec import structs
from torch import Tensor, nn

from linelens.core.console import say
from linelens.data.pixels import load_class_maps, load_pixels
from linelens.networks.base import Network, planes
from linelens.networks.patches.cells import UNKNOWN
from linelens.networks.patches.network import Features, PatchNetwork
from linelens.training.fitting.answers import Answers
from linelens.training.fitting.candidate import Candidate
from linelens.training.fitting.devices import pick_device
from linelens.training.fitting.examples import Pictures
from linelens.training.fitting.flaws import littered
from linelens.training.fitting.loop import Lesson, Record, fit, seconds_per_step
from linelens.training.fitting.patches.bank import Shot, features_of, fill_bank, hint, remember
from linelens.training.fitting.patches.cell_head import fit_cells
from linelens.training.fitting.patches.crops import Crops
from linelens.training.fitting.patches.heads import fit_scene, fit_trust, settle_scene_heat
from linelens.training.run import Run

SHOWN_IMAGES, MEMORY_FOLDS = 36, 8
FEWEST_STEPS = 300
"""With fewer, the branch would point at nothing. It gets these even if they overrun the time."""


@dataclass(eq=False)
class PatchCandidate(Candidate):
    """Its steps are those of the tuned branch."""

    balances_losses = False
    rolls_images = False  # each crop is cut at a place of its own
    twins_share_anomalies = True
    evens_out_classes = True

    @property
    def name(self) -> str:
        kind = ", tuned" * bool(self._untrained.branch)
        return "patches {}x{}, {}{}".format(*self.size_hw, self._untrained.body.size, kind)

    @cached_property
    def _untrained(self) -> PatchNetwork:
        network, device = super().build(), pick_device(self.settings.device)
        assert isinstance(network, PatchNetwork)
        rows = np.flatnonzero(self.normal)
        pictures = self.blanked(load_pixels(self.plan.dataset.take(rows[:: 1 + len(rows) // SHOWN_IMAGES]), self.view))
        network.eval().to(memory_format=torch.channels_last)
        network.fix_gates([planes(torch.from_numpy(picture[None])) for picture in pictures[::3]])
        if self.settings.narrow:
            network.narrow(planes(torch.from_numpy(piece[None])) for piece in littered(pictures, self.settings.seed))
        return network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]

    def build(self) -> PatchNetwork:
        return copy.deepcopy(self._untrained)

    def _masks(self) -> Pictures | None:
        """Maps of places. A mask with no class, and a defect with no mask, are not known."""
        dataset, column = self.plan.dataset, self._untrained.column
        if column is None or column != dataset.shape_column:
            return None
        is_defect = np.append(self._untrained.defects.flatten().cpu().numpy() > 0, False)
        maps = []
        for places, image, label in zip(
            load_class_maps(dataset, self.view, self.plan.audit.sizes_hw[self.plan.rows]),
            self.images,
            dataset.labels[:, column],
            strict=True,
        ):
            if places is not None and is_defect[places[places > 0] - 1].any():
                maps.append(np.where((places > 0) & ~is_defect[places - 1], 0, places)[..., None])
            else:
                blank = 0 if not np.isnan(label) and not is_defect[int(label)] else UNKNOWN
                maps.append(np.broadcast_to(np.int16(blank), (*image.shape[:2], 1)))
        return maps

    @cached_property
    def _bank(self) -> list[Shot]:
        return fill_bank(self._untrained, self.examples, self.normal, self.freedoms, self.settings.seed)

    @cached_property
    def _banked(self) -> dict[int, Features]:
        return {shot.row: shot.features for shot in self._bank if not (shot.moved or shot.flipped)}

    def _features(self, row: int) -> Features:
        features = self._banked.get(row) or features_of(self._untrained, self.images[row])
        return Features(*(maps.float() for maps in features))

    def _remember(self, network: PatchNetwork, shots: list[Shot]) -> None:
        good = [shot.features for shot in shots if self.normal[shot.row] and not shot.flipped]
        remember(network, good, self.settings.seed)

    @torch.no_grad()
    def _rescore_anomalies(self, answers: Answers, rows: np.ndarray) -> None:
        """By memories that lack only a few groups. A twin's lacks a third, and would set too loose a threshold."""
        network, groups = self.build(), self.examples.groups
        folds = np.searchsorted(np.unique(groups[self.normal]), groups) % MEMORY_FOLDS
        for fold in np.unique(folds[rows]):
            self._remember(network, [shot for shot in self._bank if folds[shot.row] != fold])
            for place in np.flatnonzero(folds[rows] == fold):
                for name, own in zip(
                    ("anomaly", "anomaly_map"), network.anomaly(self._features(rows[place])), strict=True
                ):
                    answers.parts[name][place] = own[0].cpu().numpy()

    def _frozen(self, rows: np.ndarray) -> PatchNetwork:
        """A network whose memory and heads are fitted to `rows`."""
        network, examples, fitted = self.build(), self.examples, set(rows.tolist())
        shots = [shot for shot in self._bank if shot.row in fitted]
        self._remember(network, shots)
        own = [shot.row for shot in shots]
        fit_scene(network, shots, examples.labels[own], examples.groups[own])
        settle_scene_heat(network, shots)
        if network.column is not None:
            truth = examples.labels[own, network.column]
            labelled = [shot for shot, label in zip(shots, truth, strict=True) if not np.isnan(label)]
            fit_cells(network, labelled, truth[~np.isnan(truth)], self.settings.seed)
        return network

    @torch.no_grad()
    def _first_guess(self, network: PatchNetwork, row: int) -> tuple[Tensor, Tensor]:
        assert network.cells
        features = self._features(row)
        return network.cells(features.fine)[0], hint(network, features)

    def _tuning(self, network: PatchNetwork, rows: np.ndarray, **changes: Any) -> Lesson:
        assert network.branch and network.column is not None
        examples, labels = self.examples, self.examples.labels[:, [network.column]]
        crops = Crops(
            *(network.branch.targets, examples.images, labels, examples.groups, None, examples.masks, examples.device),
            branch=network.branch,
            first_guess=partial(self._first_guess, network),
        )
        rows = rows[~np.isnan(labels[rows, 0])]
        # A marked image teaches twice: where its defects are, and that the rest is clear.
        emphasis = 1.0 + (self.located & ~self.normal)[rows] * self.settings.use_masks
        # Scoring whole images would cost more than the steps between two looks.
        return self.lesson(rows, **changes | {"examples": crops, "emphasis": emphasis, "validation": None})

    @cached_property
    def seconds_per_step(self) -> float:
        network = self.build()
        if not network.branch:
            return 0.0
        return seconds_per_step(network.branch, self._tuning(network, self.plan.folds[0].fitted))

    @cached_property
    def seconds_to_look(self) -> float:
        """How long the frozen body will take over the held-out rows, each of which must be judged."""
        picture, times = np.zeros((*self.size_hw, self.view.channels), np.uint8), []
        for _ in range(3):
            began = time.monotonic()
            features_of(self._untrained, picture).fine.cpu()
            times.append(time.monotonic() - began)
        return min(times) * sum(len(fold.held) for fold in self.plan.folds)

    def seconds_for(self, steps: int) -> float:
        """With the bank, which holds most images twice, and the judging of the held-out rows."""
        return super().seconds_for(steps) + 4 * self.seconds_to_look

    def within(self, seconds: float) -> Candidate:
        """A branch that is barely tuned would slow every image, and point at nothing."""
        if not self._untrained.branch or self.settings.steps or self.seconds_for(2 * FEWEST_STEPS) <= seconds:
            return self
        say("There is no time to tune the patch model on crops. It may do better with more --minutes.")
        return replace(self, settings=structs.replace(self.settings, tune=False))

    def seconds_per_fit(self, deadline: float) -> float:
        _ = self._bank  # otherwise the first fit alone would pay for it, and set a short length for all
        # The whole network, at twice the body's cost, has yet to judge the held-out rows and the test.
        held = sum(len(fold.held) for fold in self.plan.folds)
        return super().seconds_per_fit(deadline - 2 * self.seconds_to_look * (1 + len(self.plan.test_rows) / held))

    def fit(
        self, run: Run, rows: np.ndarray, stage: str, start: dict[str, Tensor] | None = None, **changes: Any
    ) -> tuple[Network, Record]:
        started = time.monotonic()
        network, record = self._frozen(rows), Record()
        if network.branch:
            if start:
                network.branch.load_state_dict(start)
            lesson = self._tuning(network, rows, **self.resumable(run, stage), **changes)
            if lesson.seconds is not None:
                left = lesson.seconds - (time.monotonic() - started)
                lesson = replace(lesson, seconds=max(left, FEWEST_STEPS * self.seconds_per_step))
            record = fit(network.branch, lesson)
        return network, record

    def _tuned_part(self, network: Network) -> nn.Module:
        return getattr(network, "branch", None) or nn.Identity()

    def join(self, networks: list[Network], answers: Answers, rows: np.ndarray, labels: np.ndarray) -> None:
        if len(networks) > 1:
            self._rescore_anomalies(answers, rows)
            self._remember(cast(PatchNetwork, networks[0]), self._bank)  # the one that may yet be shipped
        if "opinions" not in answers:
            return
        opinions, groups = answers["opinions"], self.examples.groups[rows]
        outputs = opinions[:, 0].copy()
        for fold in self.plan.folds[: len(networks)]:  # each fold's answers are weighed as the others advise
            own = np.isin(rows, fold.held)
            others = own if own.all() else ~own
            trust, lean = fit_trust(self.targets, opinions[others], labels[others], groups[others])
            outputs[own] = (opinions[own] * trust).sum(1) + lean
        answers.parts["outputs"] = list(outputs)
        trust, lean = fit_trust(self.targets, opinions, labels, groups)
        state = {"trust": trust, "lean": lean, "calm": np.array(self._calm(answers, rows))}
        for network in (*networks, self._untrained):
            network.load_state_dict({name: torch.from_numpy(value) for name, value in state.items()}, strict=False)

    def _calm(self, answers: Answers, rows: np.ndarray) -> float:
        """The heat that a tenth of the held-out good parts exceed. It is taken off the answers' maps."""
        network, maps = self._untrained, answers.parts["heat"]
        if network.column is None or not self.normal[rows].any():
            return 0.0
        defects = network.span.start + np.flatnonzero(network.defects.cpu().flatten())
        peaks = [maps[place][defects].max() for place in np.flatnonzero(self.normal[rows])]
        calm = max(0.0, float(np.quantile(peaks, 0.9)))
        for heat in maps:
            heat[defects] -= calm
        return calm
