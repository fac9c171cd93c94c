"""The workers' parameters as they would be had some of the gold not been known.

Gold shapes the workers' weights, so a gold task that is decided with those would look better than an open
one. Each fold is instead taken out of the last round's sums, put back as open tasks, and fitted again. The
rest of the log is not read.
"""

import copy
from collections.abc import Callable, Mapping, Sequence
from functools import partial

import numpy as np

from hrrasa_spark.core import progress
from hrrasa_spark.core.tally import Bundle, Tally
from hrrasa_spark.engines.engine import Parts
from hrrasa_spark.fields.blocks import TAUGHT, Parameters
from hrrasa_spark.fields.field import WorkerModel
from hrrasa_spark.fields.handover import GOLD
from hrrasa_spark.pipeline.fit import Fit, defended
from hrrasa_spark.pipeline.pack import Fold

Key = tuple[int, int]  # of a field and a fold
_ROUNDS = 2


def blind_parameters(
    packed: Parts,
    fit: Fit,
    models: Sequence[WorkerModel],
    today: Sequence[Tally],
    folds: Mapping[Key, Tally],
    new_model: Callable[[int, Tally], WorkerModel],
) -> dict[Key, Parameters]:
    """For each fold's own workers. `folds` has each one's stats, and `today` each field's."""
    taught, own = {}, {key: copy.deepcopy(models[key[0]]) for key in folds}
    for key, stats in folds.items():
        whole = today[key[0]]
        others = {name: np.maximum(whole[name] - stats.at(whole.keys, name), 0) for name in GOLD}
        totals = Tally.merge([Tally(totals=whole.totals), Tally(totals=stats.totals).negated()]).totals
        first = new_model(key[0], Tally(whole.keys, whole.sums | others, totals)).parameters
        taught[key] = Parameters(
            whole.keys,
            {"trust": first.by_worker.get("trust", np.ones(len(whole.keys)))},
            {TAUGHT: first.crowd.get(TAUGHT)},
        )

    def told(key: Key) -> Parameters:
        return defended(own[key].parameters.plus(taught[key]), key[0], fit.rings, fit.trust).of(
            folds[key].keys
        )

    if fitted := [key for key in folds if key[0] in fit.last]:
        progress.step("Hiding the gold")
        last = {key: fit.last[key[0]][0].of(folds[key].keys) for key in fitted}
        sighted = packed.reduce(partial(_round, last, True), "folds")
        rest = {key: sighted[key].merge([fit.last[key[0]][1], sighted[key].negated()]) for key in fitted}
        for key in fitted:  # first without the fold, or what its gold taught would confirm itself
            own[key].update(rest[key])
        for _ in range(_ROUNDS):
            blind = packed.reduce(partial(_round, {key: told(key) for key in fitted}, False), "folds")
            for key in fitted:
                own[key].update(blind[key].merge([rest[key], blind[key]]))
    return {key: told(key) for key in folds}


def _round(parameters: Mapping[Key, Parameters], knows_gold: bool, folds: Sequence[Fold]) -> Bundle:
    blocks = {(fold.field, fold.number): fold.sighted if knows_gold else fold.blind for fold in folds}
    return Bundle(
        {
            key: block.round(parameters[key].of(block.keys))
            for key, block in blocks.items()
            if key in parameters
        }
    )
