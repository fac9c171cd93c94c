"""The reasons for which an answer is set aside. docs/input.md describes them for users."""

from enum import IntEnum


class Reason(IntEnum):
    """Why an answer is set aside, or `USED` if it is not.

    The members are in order of precedence. An answer to which several apply gets the least of them, so
    `np.minimum` combines the findings of two checks.

    Attributes:
        UNREADABLE: The row could not be parsed.
        MISSING_ID: The row has no task or no worker.
        PLATFORM_STATUS: The crowd platform marks the work as rejected, expired or the like.
        BANNED: The user has banned the worker.
        REMOVED_EARLIER: The worker was banned, or failed checkpoints, in an earlier run.
        REPEAT: The worker gave another answer to the same task, which is kept in place of this one.
        CHECKPOINT: The task is a checkpoint, which tests workers and is not aggregated.
        FAILED_CHECKPOINT: The worker failed too many checkpoints.
        BLANK: The answer has no visible characters.
        INVALID_EMBEDDING: The embedding is null, is not finite, or has the wrong size.
        NOT_A_NUMBER: The field takes numbers, and the answer is not one.
        NOT_A_DATE: The field takes dates, and the answer is not one.
        OUT_OF_SCALE: The rating is outside its scale.
        NEVER_VARIES: The worker always gives the same rating, while the others' ratings vary.
        LOW_CORRELATION: The worker's ratings do not follow those of the others.
        USED: The answer takes part in the aggregation.
    """

    UNREADABLE = 1
    MISSING_ID = 2
    PLATFORM_STATUS = 3
    BANNED = 4
    REMOVED_EARLIER = 5
    REPEAT = 6
    CHECKPOINT = 7
    FAILED_CHECKPOINT = 8
    BLANK = 9
    INVALID_EMBEDDING = 10
    NOT_A_NUMBER = 11
    NOT_A_DATE = 12
    OUT_OF_SCALE = 13
    NEVER_VARIES = 14
    LOW_CORRELATION = 15
    USED = 16

    @property
    def label(self) -> str:
        """The name that users see in the result's tables."""
        return self.name.lower()


# `LABELS[value]` is the label of the reason with that value. No reason has the value 0.
LABELS = ["", *(reason.label for reason in Reason)]

# These removals rest on statistics, so a later run judges them afresh.
STATISTICAL = (Reason.NEVER_VARIES, Reason.LOW_CORRELATION)

# These reasons remove a worker, and not just one answer.
SCREENING = (Reason.BANNED, Reason.REMOVED_EARLIER, Reason.FAILED_CHECKPOINT, *STATISTICAL)

# These reasons suggest that a log is damaged or misread. The others are a normal part of collecting answers.
DAMAGE = (
    Reason.UNREADABLE,
    Reason.INVALID_EMBEDDING,
    Reason.NOT_A_NUMBER,
    Reason.NOT_A_DATE,
    Reason.OUT_OF_SCALE,
)
