"""Why an answer is set aside."""

from enum import IntEnum


class Reason(IntEnum):
    """The first that applies is the one given, so an answer's reason is the least of its candidates."""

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
        return self.name.lower()


LABELS = ["", *(reason.label for reason in Reason)]  # by value

# These removals rest on statistics, so a later run judges them afresh.
STATISTICAL = (Reason.NEVER_VARIES, Reason.LOW_CORRELATION)

# These remove a worker, and not just one answer.
SCREENING = (Reason.BANNED, Reason.REMOVED_EARLIER, Reason.FAILED_CHECKPOINT, *STATISTICAL)

# These say that a log is damaged or misread, where the others are part of collecting answers.
DAMAGE = (
    Reason.UNREADABLE,
    Reason.INVALID_EMBEDDING,
    Reason.NOT_A_NUMBER,
    Reason.NOT_A_DATE,
    Reason.OUT_OF_SCALE,
)
