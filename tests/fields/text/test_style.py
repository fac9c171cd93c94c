import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from hrrasa_spark import aggregate
from hrrasa_spark.fields.text.fusion.learn_style import StyleEvidence, gather_style_evidence, learn_style
from hrrasa_spark.fields.text.fusion.style import Style
from tests.logs import column, log_of


def delivered(typed, gold_tasks, **settings):
    """Return what a text becomes beside gold tasks, each a pair of the typed text and the true one."""
    texts = {"t": typed} | {str(i): each for i, (each, _) in enumerate(gold_tasks)}
    log = log_of(*((task, worker, text) for task, text in texts.items() for worker in "ab"))
    gold = pd.Series({str(i): true for i, (_, true) in enumerate(gold_tasks)}) if gold_tasks else None
    tasks = aggregate(log, fuse=True, gold=gold, **settings).tasks
    assert column(tasks, "output")["t"] == typed
    return column(tasks, "fused")["t"]


def same(*texts):
    return [(text, text) for text in texts]


SPOKEN = same("the ferry is late", "we walked home slowly", "it rained all day")
WRITTEN = same("The ferry is late.", "We walked home slowly.", "Did it rain today?")


@pytest.mark.parametrize(
    ("typed", "gold_tasks", "wanted"),
    [
        ('Well, Tom said: "it\'s 3.5 now!"', SPOKEN, "well tom said it's 3.5 now"),
        ("well, it is late", [(a, b.upper()) for a, b in SPOKEN], "WELL IT IS LATE"),
        ("well, it is late", WRITTEN, "Well, it is late."),
        ("iPhone sales are up!", WRITTEN, "iPhone sales are up!"),
        ("ab12", WRITTEN, "ab12"),
        (
            "Ask Mr. Lee or Mrs Lee",
            [*WRITTEN, ("Mr. Cole is here.", "Mister Cole is here.")],
            "Ask Mister Lee or Mrs Lee.",
        ),
        ("ask doctor lee now", [*SPOKEN, ("see doctor cole now", "see dr cole now")], "ask dr lee now"),
        (
            "we go today",
            [*SPOKEN, ("not today sir", "not to day sir"), ("today is fine", "to day is fine")],
            "we go to day",
        ),
        (
            "the sun is up",
            [*SPOKEN, ("my sun is here", "my son is here"), ("his sun left", "his son left")],
            "the sun is up",
        ),
        (
            "ask mr lee now",
            [*same("mr fox is in"), *SPOKEN, ("mr cole is here", "mister cole is here")],
            "ask mr lee now",
        ),
    ],
)
def test_gold_sets_the_style(typed, gold_tasks, wanted):
    assert delivered(typed, gold_tasks) == wanted


def test_with_a_language_one_example_of_a_number_holds_for_all():
    spelt = [*SPOKEN, ("he had 3 dogs", "he had three dogs")]
    assert (
        delivered("on the 2nd we sold 40 at 3.5", spelt, language="en")
        == "on the second we sold forty at 3.5"
    )
    digits = [*SPOKEN, ("he had twelve dogs", "he had 12 dogs"), ("all thirty came", "all 30 came")]
    assert delivered("one sold forty-two of them", digits, language="en") == "one sold 42 of them"


def test_with_no_gold_the_crowds_usual_way_is_the_style():
    rows = [(i, worker, f"We met on day {i}.") for i in range(5) for worker in "abc"]
    rows += [
        ("t", "a", "so we met tom"),
        ("t", "b", "so we met tom,"),
        ("t", "c", "So we met Tom"),
        ("u", "a", "and then left"),
    ]
    found = column(aggregate(log_of(*((str(task), *rest) for task, *rest in rows)), fuse=True).tasks, "fused")
    assert (found["t"], found["u"]) == ("So we met Tom.", "And then left.")


def test_a_gold_task_does_not_teach_its_own_unaided_result():
    log = log_of(*((task, worker, "ask mr cole now") for task in "tu" for worker in "ab"))
    tasks = aggregate(log, fuse=True, gold=pd.Series({"t": "ask mister cole now"})).tasks
    assert (column(tasks, "fused")["u"], column(tasks, "fused_unaided")["t"]) == (
        "ask mister cole now",
        "ask mr cole now",
    )


@pytest.mark.parametrize(
    "text",
    [
        "see https://x.com/Mr/3?a=1 or #1 now",
        "call 555 0142 now",
        "one hundred and forty dogs",
        "at nine thirty",
    ],
)
def test_addresses_codes_and_parts_of_longer_numbers_stay(text):
    spelt = [("mr fox had 3 dogs", "mister fox had three dogs")]
    digits = [("he had nine dogs", "he had 9 dogs"), ("all thirty came", "all 30 came")]
    assert {delivered(text, SPOKEN + each, language="en") for each in (spelt, digits)} == {text}


def test_subtracting_the_evidence_of_some_gold_unlearns_its_style():
    typed = pa.array(["Ask Mr Cole now."] * 3)
    gold = (pa.array(range(3)), pa.array(["ask mister cole now"] * 3))
    evidence = gather_style_evidence(typed, np.arange(3), gold)
    assert learn_style(evidence, None) == Style("lower", has_punctuation=False, rewrites={"mr": "mister"})
    assert learn_style(evidence - evidence, None) == learn_style(StyleEvidence(), None) == Style()
