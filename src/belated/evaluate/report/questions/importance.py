"""Which features matter?"""

from collections.abc import Mapping

from belated.core.arrays import F64
from belated.engine.explain.api import importance
from belated.engine.explain.explainer import REST
from belated.engine.model import Model, engine_of
from belated.evaluate.report.section import Chart, Metrics, Section
from belated.evaluate.report.wording import amount, counted, legible, listed, named

_DRAWN = 15
_FEWEST_LABELS = 64
_WORTH_NAMING = 0.1  # of the largest mean
_Z = 1.96


def importance_section(models: Mapping[str, Model], best: str, metrics: Metrics) -> Section:
    """The mean size of each feature's contribution, as `explain` gives it."""
    found = {name: importance(engine_of(models[name])) for name in dict.fromkeys([best, *models])}
    its, stats = found[best], metrics[best]["stats"]
    if its is None or stats["completed"] + stats["defaulted"] < _FEWEST_LABELS:
        has_classes = engine_of(models[best]).questions.has_classes
        needs = "features, two classes" if has_classes else "features"
        return Section(f"It cannot be told: that takes {needs} and more labelled rows.")
    means = {name: float(sizes.mean()) for name, sizes in its.sizes.items() if name != REST}
    answer = f"No single feature moves the answers of {named(best)}."
    if largest := max(means.values(), default=0.0):
        top, *others = (name for name, mean in means.items() if mean >= _WORTH_NAMING * largest)
        then = f", and then on {listed(others[:2])}" if others else ""
        answer = (
            f"{named(best)} relies most on {named(top)}, which moves {legible(its.unit, 100)} by "
            f"{amount(largest)} on average{then}."
        )
    method = (
        "Each bar is the mean size of a feature's contributions, as explain() gives them at the "
        f"end of the stream, in {counted(its.rows, 'row')} that the model still holds. Lines are "
        "95% intervals for the choice of rows. This is what the model relies on, rightly or not. "
        "Features that carry the same information share it."
    )
    if REST in its.sizes:
        method += f" The lesser features of a wide row are measured together, as {REST}."
    if leaders := [name for name in its.highest if name != REST]:
        method += (
            " A rare cause has a small mean, so the highest 1% of answers have a view of their "
            f"own: there {named(leaders[0])} matters most."
        )
    views = [
        _bars(legible(name) + part, [*models].index(name), its.unit, sizes)
        for name, its in found.items()
        if its
        for part, sizes in (("", its.sizes), (", highest 1%", its.highest))
        if sizes
    ]
    return Section(answer, [{"kind": "views", "views": views}], method)


def _bars(view: str, colour: int, unit: str, by_name: dict[str, F64]) -> Chart:
    return {
        "kind": "bars",
        "name": view,
        "title": f"How far a feature moves {legible(unit, 100)}: {view}",
        "unit": "amount",
        "bars": [
            {
                "name": legible(name),
                "colour": colour,
                "value": float(sizes.mean()),
                "margin": _Z * float(sizes.std()) / sizes.size**0.5,
            }
            for name, sizes in [*by_name.items()][:_DRAWN]
        ],
    }
