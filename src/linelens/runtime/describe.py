"""A model's card and its answers in plain words."""

from linelens.core.layout import number
from linelens.core.targets import Target
from linelens.runtime.card import Band, Thresholds
from linelens.runtime.model import Model


def _size(size_hw: tuple[int, int]) -> str:
    return f"{size_hw[0]}x{size_hw[1]}"


def _target(target: Target, thresholds: Thresholds) -> str:
    if target.is_class:
        classes = ", ".join(f"{name} (good)" if name in target.good else name for name in target.classes)
        if not target.good:
            return f"{classes}; only informs"
        if len(target.good) == target.width:
            return f"{classes}; learned from good parts alone"
        band = thresholds.bands.get(target.name, Band())
        return f"{classes}; passes at a risk below {band.pass_below:.3g}, rejects from {band.reject_from:.3g}"
    margin = number(thresholds.margins.get(target.name, 0.0))
    return f"a value, ±{margin} (90% interval); {target.limits_in_words or 'no limits'}"


def describe(model: Model) -> dict[str, str]:
    """Headings and their facts."""
    card, view, rule = model.card, model.card.view, model.card.file_rule
    size = f"{_size(view.source_hw)} (height x width)" if view.source_hw else "mixed sizes"
    colour = "grey" if view.channels == 1 else "colour"
    depth = "float" if view.dtype == "float32" else f"{view.bit_depth}-bit"
    facts = {"Network": card.network}
    facts |= {f"Target {target.name}": _target(target, card.thresholds) for target in card.targets}
    facts |= {
        "Images": f"{size}, {colour}, {depth}",
        "Crop": ",".join(map(str, view.roi_xywh)) + " (x, y, width, height)" if view.roi_xywh else "none",
        "Network input": _size(view.size_hw) if view.size_hw else f"{view.scale:.0%} of each image's own size",
        "Ignored": "the region of a mask" if card.ignored else "",
        "Checks": ", ".join(dict.fromkeys(check.name for check in card.checks)),
        "Scale": f"{card.mm_per_pixel:g} mm per pixel" if card.mm_per_pixel else "",
        "Allowed": "; ".join(
            f"{label} up to {key} {most:g}" for label, rule in card.allow.items() for key, most in rule.items()
        ),
        "Video rule": f"{rule.min_run} bad frames in a row, or over {100 * rule.max_share:g}% of all frames",
        "Trained on": f"{len(card.fingerprints) // 8:,} images" if card.fingerprints else "",
        "Trained at": card.trained_at,
        "Weights' licence": card.weights_licence,
        "Made with": ", ".join(f"{name} {version}" for name, version in card.versions.items()),
        "Checksum": model.checksum,
    }
    return {heading: fact for heading, fact in facts.items() if fact}
