"""The errors that the model expects of each option of a set."""

from dataclasses import replace

import numpy as np

from hrrasa_spark.core.arrays import Array, group_sums, ratio
from hrrasa_spark.core.statistics import KeyCounts
from hrrasa_spark.fields.class_counts import (
    BANDS,
    NO_CLASS,
    Cells,
    ClassCounts,
    Memberships,
    band_of,
    option_errors,
)
from hrrasa_spark.fields.set.block import SetBlock
from hrrasa_spark.fields.set.ticks import SetPosterior, TickParameters


def expected_option_counts(
    block: SetBlock,
    parameters: TickParameters,
    posterior: SetPosterior,
    is_chosen: Array,
    expected_error: Array,
) -> ClassCounts:
    """`is_chosen` says whether each question's option is in its task's result."""
    options, is_open = len(parameters.option_hashes), ~block.is_gold
    task, option = block.questions.task, parameters.options_of(block)
    wrong = np.clip(np.where(is_chosen, 1 - posterior.applies, posterior.applies), 0, 1)
    results = Memberships(task[is_chosen], option[is_chosen])
    counts = ClassCounts.of(
        options, expected_error, is_open, results, option_errors(task, option, is_chosen, wrong)
    )

    # An option may apply although nobody ticked it. The options of a group share those misses equally.
    by_group = group_sums(band_of(expected_error), posterior.applying_unticked * is_open[:, None], BANDS)
    by_option = ratio(by_group, parameters.group_sizes)[:, parameters.group_of_option]
    band, missed = np.nonzero(by_option)
    unticked = Cells(np.full(len(band), NO_CLASS), missed, band, by_option[band, missed])
    return replace(counts, errors=KeyCounts.merge([counts.errors, unticked.summed(options)]))
