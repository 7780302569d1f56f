"""The products that the station inspects, their models, and which one is on the line."""

import threading
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from linelens.core.errors import SettingsError, did_you_mean
from linelens.core.targets import Target
from linelens.frames.view import View
from linelens.line.config import Config, ProductConfig, SourceConfig
from linelens.line.history.store import History
from linelens.line.sources import camera_type
from linelens.line.swap import Feed, ModelSlot
from linelens.runtime.model import Model, load

_NOTE = "product"
Models = dict[tuple[int, str], dict[str, tuple[Model, Model | None]]]
"""By a product's number and name, then by camera: the live model and its shadow."""


@dataclass(frozen=True, slots=True, eq=False)
class Product:
    """Without `[[products]]` there is one, with the number 0 and no name."""

    number: int
    name: str
    slots: dict[str, ModelSlot]
    """By camera, in the cameras' order."""

    @property
    def targets(self) -> list[tuple[str, Target]]:
        """In the PLC's order, each with its name there: `CAMERA.TARGET` where there are several cameras."""
        return [
            (f"{camera}.{target.name}" if len(self.slots) > 1 else target.name, target)
            for camera, slot in self.slots.items()
            for target in slot.model.card.targets
        ]


class Station:
    """Loads every model at the start, so that a change of product costs no part. Any thread may call it."""

    def __init__(self, config: Config, history: History, plans: Models) -> None:
        self._history, self._lock = history, threading.Lock()
        self.views: dict[str, View] = {}
        """By camera: how its source decodes. That is in colour if any of its models needs colour."""
        for camera in config.sources:
            models = [each for plan in plans.values() for each in plan[camera.name] if each]
            self.views[camera.name] = min(models, key=lambda each: each.grey).card.view
        self.products = [Product(number, name, {}) for number, name in plans]
        for product in self.products:
            for camera in config.sources:
                product.slots[camera.name] = ModelSlot(
                    *plans[product.number, product.name][camera.name],
                    history,
                    where=", ".join(filter(None, (product.name, camera.name))),
                    feed=_feed(camera, self.views[camera.name]),
                    serves_plc=config.has_plc,
                )
        self.threads = self.products[0].slots[config.sources[0].name].model.threads
        self._saved = history.note(_NOTE, "")
        self.product = next((each for each in self.products if each.name == self._saved), self.products[0])
        self._by_number = {each.number: each for each in self.products}
        self._plc_number = 0

    @property
    def chosen_by_plc(self) -> bool:
        return bool(self._plc_number)

    @property
    def problem(self) -> str:
        """Why no part can be judged as any product, if so."""
        number = self._plc_number
        return f"the PLC asks for the unknown product {number}" if number and number not in self._by_number else ""

    def follow_plc(self, number: int) -> None:
        """Take the number that the PLC has written. After 0, the product stays until the page changes it."""
        with self._lock:
            self._plc_number = number
            if number and number in self._by_number:
                self._change(self._by_number[number], "PLC")

    def choose(self, product: str | int, who: str) -> Product:
        """Change the product, by its name or number. Raises SettingsError."""
        with self._lock:
            if self._plc_number:
                raise SettingsError(
                    f"The PLC has chosen product {self._plc_number}. It must write 0 to free the choice."
                )
            self._change(self._find(product), who)
            self.save()
            return self.product

    def save(self) -> None:
        """Keep the choice for the next start. Raises StorageError."""
        if (name := self.product.name) != self._saved:
            self._history.set_note(_NOTE, name, durable=False)
            self._saved = name

    def slot(self, product: str | int | None = None, camera: str | None = None) -> ModelSlot:
        """By default the current product's, and the only camera's. Raises SettingsError."""
        slots = (self.product if product is None or product == "" else self._find(product)).slots
        return slots[camera_name(camera, list(slots))]

    def _find(self, wanted: str | int) -> Product:
        named = [each for each in self.products if each.name == wanted]
        if found := named or [each for each in self.products if str(each.number) == str(wanted)]:
            return found[0]
        names = [each.name for each in self.products if each.name]
        choices = f"The products are: {', '.join(names)}." if names else "The settings list no [[products]]."
        raise SettingsError(f"There is no product {wanted!r}.{did_you_mean(str(wanted), names)} {choices}")

    def _change(self, product: Product, who: str) -> None:
        if product is not self.product:
            self.product = product
            self._history.log(who, "product", f"{product.name} ({product.number})")


def _feed(camera: SourceConfig, view: View) -> Feed:
    return Feed(bool(camera.address) and view.reads_grey, bool(view.bayer) if camera_type(camera.address) else None)


def camera_name(wanted: str | None, names: list[str]) -> str:
    """The camera that a request means. It need not name the only one. Raises SettingsError."""
    if wanted in names or (not wanted and len(names) == 1):
        return wanted or names[0]
    if not any(names):
        raise SettingsError(f"There is no camera {wanted!r}. The settings list no [[cameras]].")
    start = f"There is no camera {wanted!r}.{did_you_mean(wanted, names)}" if wanted else "Name the camera."
    raise SettingsError(f"{start} The cameras are: {', '.join(names)}.")


def load_models(config: Config, given: Path | None, threads: int | None) -> Models:
    """Open the products' model files or, where the settings list none, the `given` one for every camera."""
    if given and config.products:
        raise SettingsError("The [[products]] name their own models. Leave out the model file on the command line.")
    if not (given or config.products):
        raise SettingsError("Name a model file, or list [[products]] with their models in the file of --config.")
    products = config.products
    if given:
        products = [ProductConfig(number=0, name="", models={camera.name: given for camera in config.sources})]

    @cache
    def shared(path: Path, bit_depth: int | None, bayer: str | None) -> Model:
        return load(path, threads=threads, bit_depth=bit_depth, bayer=bayer)

    def of(product: ProductConfig, camera: SourceConfig) -> tuple[Model, Model | None]:
        live, shadow = product.models[camera.name], product.shadow.get(camera.name)
        pixels = camera.bit_depth, camera.bayer
        return shared(live, *pixels), shared(shadow, *pixels) if shadow else None

    return {(each.number, each.name): {camera.name: of(each, camera) for camera in config.sources} for each in products}
