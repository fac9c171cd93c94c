import pandas as pd

from hrrasa_spark import aggregate, open_result
from hrrasa_spark.fields.text.fusion.explanation import why_fused
from tests.logs import log_of


def test_each_change_in_a_fused_text_names_who_is_for_it_and_who_against():
    texts = [
        "um the cat sat on mat",
        "the dog sat on the mat",
        "the dog sat on mat",
        "the cow sat on the mat",
    ]
    answers = pd.DataFrame({"worker": list("abcd"), "weight": [4, 3, 2, 1]})
    assert why_fused(texts[0], texts[1], texts, answers, clean=True)[1:] == [
        "- It drops 'um'. For: b, c, d (60% of the weight). Against: a (40% of the weight).",
        "- It has 'dog' in place of 'cat'. For: b, c (50% of the weight). Against: a (40% of the weight).",
        "- It adds 'the'. For: b, d (40% of the weight). Against: a, c (60% of the weight).",
    ]


def test_a_change_of_style_and_a_word_that_nobody_typed():
    answers = pd.DataFrame({"worker": ["a"], "weight": [1]})
    assert "same words" in why_fused("The cat.", "the cat", ["The cat."], answers, clean=True)[0]
    assert "For: no one answer" in why_fused("teh cat", "the cat", ["teh cat"], answers, clean=True)[1]


def test_explain_covers_the_fused_text_of_an_opened_folder(tmp_path):
    right = "we waited an hour for the last bus home"
    slips = {"a": ("waited", "wanted"), "b": ("hour", "owl"), "c": ("bus", "boss")}
    rows = [("t", worker, right.replace(*slip)) for worker, slip in slips.items()]
    log = log_of(*rows, ("u", "a", "yes it is"), ("u", "b", "yes it is"))
    aggregate(log, fuse=True).write(tmp_path)
    opened = open_result(tmp_path)
    chosen = opened.tasks.set_index("task")["worker"]["t"]
    reason = opened.explain("t").reason
    assert f"The fused text is {right!r}" in reason
    assert "It has {!r} in place of {!r}".format(*slips[chosen]) in reason
    assert f"Against: {chosen} (" in reason
    assert "The fused text is the same" in opened.explain("u").reason
    assert "fused" not in aggregate(log).explain("t").reason


def test_a_high_probability_is_not_rounded_up_to_certainty():
    log = log_of(*((task, worker, f"c{task % 3}") for task in range(100) for worker in "abcde"))
    result = aggregate(log, fields="output:label")
    assert result.tasks["confidence"].min() > 0.995
    assert "a probability of 99." in result.explain(0).reason
