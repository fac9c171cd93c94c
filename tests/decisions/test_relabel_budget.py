"""A budget of one answer, which only a task's first gain can win."""

import pyarrow as pa

from hrrasa_spark.decisions.relabel import allocate


def test_one_answer_goes_to_the_greatest_first_gain_though_another_task_has_the_greater_second():
    """The first gains are 0.051 and 0.046, and the second ones are 0.022 and 0.026."""
    tasks = pa.table({"task": ["few", "many"], "answers": [1, 3], "error": [0.2, 0.37]})
    assert allocate([tasks], 1)["task"].to_pylist() == ["few"]
