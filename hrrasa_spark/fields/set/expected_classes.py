"""The errors that the model expects of each option of a set."""

from dataclasses import replace

import numpy as np

from hrrasa_spark.core.arrays import Array, group_sums, ratio
from hrrasa_spark.fields.class_counts import (
    BANDS,
    NO_CLASS,
    Cells,
    ClassCounts,
    ExpectedClasses,
    Memberships,
    band_of,
    option_errors,
)
from hrrasa_spark.fields.set.block import SetBlock
from hrrasa_spark.fields.set.ticks import SetPosterior, TickParameters


def expected_options(
    block: SetBlock,
    parameters: TickParameters,
    posterior: SetPosterior,
    is_chosen: Array,
    expected_error: Array,
) -> ExpectedClasses:
    """`is_chosen` says whether each question's option is in its task's result."""
    options, is_open = len(parameters.option_hashes), ~block.is_gold
    task, option = block.questions.task, parameters.options_of(block)
    wrong = np.clip(np.where(is_chosen, 1 - posterior.applies, posterior.applies), 0, 1)
    results = Memberships(task[is_chosen], option[is_chosen])
    band = band_of(_agreeing(block, is_chosen), block.overlap, expected_error)
    counts = ClassCounts.of(options, band, is_open, results, option_errors(task, option, is_chosen, wrong))

    # An option may apply although nobody ticked it. The options of a group share those misses equally.
    by_group = group_sums(band, posterior.applying_unticked * is_open[:, None], BANDS)
    by_option = ratio(by_group, parameters.group_sizes)[:, parameters.group_of_option]
    of_miss, missed = np.nonzero(by_option)
    unticked = Cells(np.full(len(missed), NO_CLASS), missed, of_miss, by_option[of_miss, missed])
    return ExpectedClasses(replace(counts, errors=counts.errors + unticked.summed(options)), band)


def _agreeing(block: SetBlock, is_chosen: Array) -> Array:
    """Count the answers that agree with each task's result on its most disputed option."""
    task = block.questions.task
    ticks = np.bincount(block.questions.of_tick, minlength=len(task))
    agreeing = block.overlap.astype(np.int64)
    np.minimum.at(agreeing, task, np.where(is_chosen, ticks, block.overlap[task] - ticks))
    return agreeing
