"""`linelens info`."""

from linelens.cli import options
from linelens.cli.output import show, show_json
from linelens.core.layout import aligned


def info(model_file: options.ModelFile, as_json: options.Json = False) -> None:
    """Show what a model expects, what it answers, and how well it did."""
    import msgspec

    from linelens.evaluation.scores import Scores
    from linelens.evaluation.wording import headlines
    from linelens.runtime.describe import describe
    from linelens.runtime.model import load

    model = load(model_file, threads=1)
    if as_json:
        card = msgspec.json.decode(msgspec.json.encode(model.card))
        for bulky in ("fingerprints", "test_fingerprints", "ignored"):
            del card[bulky]
        card["held_out"].pop("npz", None)
        show_json(card | {"training_images": len(model.card.fingerprints) // 8, "checksum": model.checksum})
        return
    facts = [list(fact) for fact in describe(model).items()]
    facts += [["Adjusted", f"{change.time} by {change.user}: {change.note}"] for change in model.card.changes]
    if figures := model.card.results.get("evaluation"):
        scores = msgspec.convert(figures, Scores)
        facts += [["", ""], ["Tested on", figures["basis"]]]
        facts += [["Result", line] for line in figures["conclusion"]]
        facts += [[name, line] for name in scores.targets for line in headlines(scores, name)]
        facts += [["Note", line] for line in figures["warnings"]]
    show(line + "\n" for line in aligned(facts))
