"""The entries of manifest.json, as types that mypy checks. docs/results.md describes them for users.

A manifest is a plain dict at run time. One of an older format has all these entries too, once it is opened.
"""

from typing import Any, Literal, NotRequired, TypedDict


class Counts(TypedDict):
    """What became of the log's rows, tasks and workers. `values_wild` counts the outliers.

    `workers` counts those in this batch's log, and `workers_in_history_only` the others in the table.
    """

    answers_read: int
    answers_used: int
    answers_rejected: int
    answers_damaged: int
    rejected_by_reason: dict[str, int]
    tasks: int
    tasks_with_one_answer: int
    tasks_with_no_answer: int
    gold_tasks: int
    checkpoint_tasks: int
    workers: int
    workers_in_history_only: int
    rings: int
    workers_in_rings: int
    answers_pasted: int
    values_invalid: dict[str, int]
    values_wild: int
    removed_by_reason: dict[str, int]


class Bounded(TypedDict):
    """A figure with its 95% interval. All three are None if it cannot be known."""

    value: float | None
    low: float | None
    high: float | None


class EstimatedError(Bounded):
    """`why` says why the error is unknown, and `gold_bias` how the gold is unlike the batch, if so."""

    unit: str
    basis: Literal["gold", "model"]
    gold_tasks: int
    earlier_gold_tasks: int
    gold_bias: str | None
    why: str | None


class Alpha(Bounded):
    """Krippendorff's α. `chance` is the mean distance between two answers to any tasks."""

    chance: float | None
    tasks: int


class IntraclassCorrelations(TypedDict):
    """`forms` has those that can be known, by name, such as `ICC(1,k)`. `k` counts a task's ratings."""

    k: float | None
    forms: dict[str, Bounded]


class Agreement(Alpha):
    """Only a column of ratings has `icc`."""

    before_screening: Alpha
    icc: NotRequired[IntraclassCorrelations]


class GoldErrorLists(TypedDict):
    """Gold tasks' hashes in hexadecimal, with their expected and their real errors, for a later run.

    `classes` numbers the classes of their unaided results. It is None if the expected errors are those of an
    older model, which a later run cannot compare with its own.
    """

    keys: list[str]
    expected: list[float]
    real: list[float]
    classes: list[int] | None


Outcome = Literal["pass", "fail", "unproven"]


class JudgedLimit(Bounded):
    """One limit, with the figure that it is on. `statement` gives the two in words."""

    setting: str
    field: str | None
    limit: float
    outcome: Outcome
    gold_needed: int | None
    statement: str


class Verdict(TypedDict):
    """`faults` says what kept the batch from passing. `gold_needed` is None unless gold could settle it."""

    outcome: Outcome
    passed: bool
    gold_needed: int | None
    faults: list[str]
    limits: list[JudgedLimit]


class TrendEntry(TypedDict):
    name: str
    created: str
    tasks: int
    workers_removed: int
    estimated_error: dict[str, EstimatedError]
    agreement: dict[str, float | None]


class ChainEntry(TypedDict):
    path: str
    created: str


class HistoryUse(TypedDict):
    """What a run took from its history. `gone` counts the results of the chain that could not be found."""

    format_version: int
    caveats: list[str]
    chain: list[ChainEntry]
    gone: int
    tasks_met_before: int
    answers_met_before: int
    answers_rejoined: int


class ShownAnswer(TypedDict):
    worker: str
    share: float
    answer: list[Any]


class ShownTask(TypedDict):
    """`answer` has each estimated result. `kept` and `answers` are empty unless it is a doubtful task."""

    task: str
    confidence: float
    expected_errors: dict[str, float | None]
    n_answers: int
    doubt: str | None
    kept: dict[str, str]
    answer: list[Any]
    answers: list[ShownAnswer]


class TaskHighlights(TypedDict):
    """`doubts` counts the tasks in doubt by reason. `doubt_column` names the column that has the reasons."""

    first: list[ShownTask]
    doubtful: list[ShownTask]
    doubts: dict[str, int]
    doubt_column: str | None
    spreads: dict[str, dict[str, float]]


class ShownRing(TypedDict):
    ring: int
    accounts: int
    workers: list[dict[str, str]]


class WorkerHighlights(TypedDict):
    """The largest rings, and the values of a sample of the workers for the report's charts."""

    rings: list[ShownRing]
    volume: list[int]
    skill: list[float]
    correlation: list[float]


class ReviewedWorker(TypedDict):
    worker: str
    decision: str
    why: str


class ReviewHighlights(TypedDict):
    counts: dict[str, int]
    first: list[ReviewedWorker]


class ShownClass(TypedDict):
    label: str
    tasks: int
    precision: Bounded
    recall: Bounded


class ConfusedPair(TypedDict):
    true_label: str
    label: str
    tasks: float
    share: float


class ClassHighlights(TypedDict):
    """`classes` counts all of a field's classes. `matrix` has a row for each true one of `matrix_labels`."""

    classes: int
    weakest: list[ShownClass]
    confused: list[ConfusedPair]
    matrix_labels: list[str]
    matrix: list[list[float]]


class Highlights(TypedDict):
    classes: dict[str, ClassHighlights]
    tasks: TaskHighlights
    workers: WorkerHighlights
    review: ReviewHighlights


class ShownSlice(TypedDict):
    """`error_of_rest` is the mean error of the column's other slices.

    `has_one_answer` says whether the slice's answers are all the same, or nearly, beyond chance.
    """

    value: str | None
    answers: int
    agreement: float | None
    error: Bounded
    error_of_rest: float | None
    stands_out: bool
    has_one_answer: bool


class SlicedField(TypedDict):
    """`shown` has the first few slices: those that stand out, those `with_one_answer`, and then the worst.

    `unknown` counts the slices that have no error, and `with_one_answer` those of them that have one answer
    everywhere.
    """

    standing_out: int
    unknown: int
    with_one_answer: int
    shown: list[ShownSlice]


class SlicedColumn(TypedDict):
    """One column of `--by`, with the number of its slices."""

    column: str
    describes: Literal["tasks", "answers"]
    slices: int
    fields: dict[str, SlicedField]


class Manifest(TypedDict):
    """The dicts of estimates go by the name of a result's column, and are empty if it has no estimates.

    Attributes:
        model: What gives the workers' records their meaning. A later run must have the same.
        units: Measures of each column that grow with its unit.
        tables: The number of rows in each table that users read.
        summary_tables: The same for those of the tables about the whole batch that have any rows.
        history_tables: The same for the tables that only a later run reads.
        absent_bans: The ids of banned workers whom no log has had yet.
    """

    format_version: int
    release: str
    created: str
    name: str | None
    inputs: list[str]
    platforms: list[str]
    settings: dict[str, Any]
    model: dict[str, Any]
    units: dict[str, list[float]]
    counts: Counts
    tables: dict[str, int]
    summary_tables: dict[str, int]
    history_tables: dict[str, int]
    rounds: int
    converged: bool
    tolerance: float
    loss_history: list[float]
    notes: list[str]
    highlights: Highlights
    absent_bans: list[str]
    history: HistoryUse | None
    estimated_error: dict[str, EstimatedError]
    agreement: dict[str, Agreement]
    gold_errors: dict[str, GoldErrorLists]
    slices: list[SlicedColumn]
    trend: list[TrendEntry]
    verdict: Verdict | None
