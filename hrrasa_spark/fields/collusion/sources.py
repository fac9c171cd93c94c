"""Which of a block's answers are independent of each other, as far as the search has found."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from hrrasa_spark.core.arrays import Array
from hrrasa_spark.fields.block import Block
from hrrasa_spark.fields.broadcast import BoundBlock
from hrrasa_spark.fields.defences import NO_RING


@dataclass(frozen=True)
class Sources:
    """Each array has a value for each answer.

    Attributes:
        account: The id of its worker's ring, or else its worker's number among all the workers.
        first_of_ring: The position of the one answer that stands for all of its ring's answers to the task.
        stands_for_ring: Whether it is that answer, as is any answer that is in no ring.
        is_independent: Whether it is that answer, and is neither pasted nor a copier's.
    """

    account: Array
    first_of_ring: Array
    is_pasted: Array
    stands_for_ring: Array
    is_independent: Array

    @classmethod
    def of(cls, bound: BoundBlock[Block, Any]) -> Self:
        block, defences = bound.block, bound.defences
        account = bound.worker_numbers
        if defences.ring is not None:
            account = np.where(defences.ring == NO_RING, account, defences.ring)
        first_of_ring, is_pasted = defences.ring_sources(block), defences.is_pasted(block)
        stands_for_ring = first_of_ring == np.arange(len(block.worker))
        is_independent = stands_for_ring & ~is_pasted
        if defences.is_copier is not None:
            is_independent &= ~defences.is_copier[block.worker]
        return cls(account[block.worker], first_of_ring, is_pasted, stands_for_ring, is_independent)
