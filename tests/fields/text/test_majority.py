"""Fusion keeps the numbers, signs, symbols and code that a majority typed, whoever typed something else."""

import random
import re

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from hrrasa_spark import aggregate
from hrrasa_spark.fields.defences import AnswerWeights
from hrrasa_spark.fields.text import literals
from hrrasa_spark.fields.text.consensus import DefendedBlock
from hrrasa_spark.fields.text.fusion import revision
from hrrasa_spark.fields.text.fusion.majority import settled_texts
from hrrasa_spark.fields.text.words import split_words
from scripts.sample import SENTENCES
from tests.fields.text.test_fusion import scored_answers
from tests.logs import chosen, column, log_of

# Each pair differs only in a mark that changes the meaning. Either side may be the majority's.
LITERALS = [
    ("-72", "72"),
    ("−72", "—27"),
    ("- 72", "- 12"),
    ("+3.5", "+35"),
    ("1,000", "1.000"),
    (".5", "0.05"),
    ("(500)", "-500"),
    ("$4.99", "€4.99"),
    ("12%", "12‰"),
    ("12 %", "21 %"),
    ("9:30", "9.30"),
    ("03/05/2026", "05/03/2026"),
    ("2026-03-05", "2026-05-03"),
    ("10-15", "10/15"),
    ("5'11\"", "5'1\""),
    ("2²", "2³"),
    ("1.5 mg", "1.5 kg"),
    ("(555) 010-0142", "(555) 010-0124"),
    ("555 0142", "555 0412"),
    ("C++", "C#"),
    ("jo-ann@lee.org", "joann@lee.org"),
    ("jo.ann@lee.org", "jo_ann@lee.org"),
    ("https://t.co/Ab?x=1", "https://t.co/ab?x=1"),
    ("notes.txt", "notes.tex"),
    ("👍", "👎"),
    (":)", ":("),
    ("x ≤ y", "x ≥ y"),
    ("a != b", "a = b"),
    ("f(x)", "f[x]"),
]
CODE = [
    ("if a != b then stop", "if a = b then stop"),
    ("ls -l the folder", "ls -L the folder"),
    ("rm -rf ./build", "rm -rf . /build"),
    ("cd ..", "cd ."),
    ('git commit -m "Fix the bug"', "git commit -m Fix the bug"),
    ("name = 'Tom';", 'name = "Tom";'),
    ("return max(a, b)", "return max(a b)"),
    ("sizes = [1, 2]", "sizes = (1, 2)"),
    ("while (!done) wait()", "while (done) wait()"),
    ("total = userName + 1", "total = username + 1"),
    ("x = a - b", "x = a b"),
    ("=SUM(A1:A9)*2", "=SUM(A1;A9)*2"),
    ("SELECT * FROM users WHERE age >= 18;", "SELECT * FROM users WHERE age > 18;"),
    ("cat /var/Log/app.log | grep error", "cat /var/log/app.log | grep error"),
    ("copy C:\\Temp\\a.txt here", "copy C:/Temp/a.txt here"),
    ("if ready:\n    start()\nstop()", "if ready:\n    start()\n    stop()"),
    ("for each in items:\n\tprint each", "for each in items:\n    print each"),
    ("  x = 1\n  y = 2", "  x = 1 y = 2"),
]
CARELESS, CAREFUL = ("a", "b", "c"), ("x", "y")
STYLES = {
    "none": None,
    "verbatim": lambda text: re.sub(r"[^\w' ]", "", text).lower(),
    "capitals": str.upper,
    "sentences": str,
}


def with_slips(text, draw, rate):
    return re.sub(r"[a-z]{4,}", lambda word: word[0][:-1] + "q" if draw.random() < rate else word[0], text)


def fused_beside_prose(tasks, style, draw, **settings):
    """Fuse these tasks in a log of sentences, which shows the majority's workers to be the careless ones."""
    rows = [
        (f"prose {number}", worker, with_slips(text, draw, 0.25 if worker in CARELESS else 0))
        for number, text in enumerate(SENTENCES)
        for worker in CARELESS + CAREFUL
    ]
    rows += [
        (task, *answer)
        for task, texts in tasks.items()
        for answer in zip(CARELESS + CAREFUL, texts, strict=True)
    ]
    gold = None
    if STYLES[style]:
        gold = pd.Series(
            {f"gold {number}": STYLES[style](text) for number, text in enumerate(SENTENCES[:25])}
        )
        rows += [(task, "z", text) for task, text in gold.items()]
    return column(aggregate(log_of(*rows), fuse=True, gold=gold, **settings).tasks, "fused")


@pytest.fixture(params=["vote", "language", "a model that wants every edit"])
def settings(request, monkeypatch):
    if request.param.startswith("a model"):
        monkeypatch.setattr(
            revision,
            "outcome_probabilities",
            lambda draft, edits, scorer: np.tile([0, 0, 1.0], (len(edits), 1)),
        )
    return {} if request.param == "vote" else {"language": "en"}


@pytest.mark.parametrize(("seed", "style"), list(enumerate(STYLES)))
def test_a_majoritys_literal_is_kept_among_words_that_each_worker_gets_wrong(seed, style, settings):
    draw, tasks, wanted = random.Random(seed), {}, {}
    for number, pair in enumerate(LITERALS * 4):
        right, wrong = draw.sample(pair, 2)
        words = draw.choice(SENTENCES).split()
        place = draw.randrange(len(words))
        given = [right] * 3 + [draw.choice([wrong, wrong, right, "", "the"]) for _ in CAREFUL]
        before, after = " ".join(words[:place]), " ".join(words[place:])
        tasks[str(number)] = [
            f"{with_slips(before, draw, 0.1)} {each} {with_slips(after, draw, 0.1)}".strip() for each in given
        ]
        wanted[str(number)] = right
    found = fused_beside_prose(tasks, style, draw, **settings)
    # Gold without digits spells a lone whole number out, and gold in capitals has them in its units too.
    for restyled, typed in (("seventy two", "72"), ("one thousand", "1,000"), (" MG", " mg"), (" KG", " kg")):
        found = {task: text.replace(restyled, typed) for task, text in found.items()}
    lost = {task: found[task] for task, right in wanted.items() if f" {right} " not in f" {found[task]} "}
    assert not lost


@pytest.mark.parametrize(("seed", "style"), list(enumerate(STYLES)))
def test_code_is_delivered_as_a_majority_typed_it(seed, style, settings):
    draw, tasks, wanted = random.Random(seed), {}, {}
    for number, pair in enumerate(CODE * 4):
        right, wrong = draw.sample(pair, 2)
        texts = [right] * 3 + [wrong] * 2
        # In half of the tasks no whole text has a majority, though each of its tokens has.
        if number % 2 and (slip := re.search(r"\S+", right))[0] == wrong.split()[0]:
            texts[0] = right.replace(slip[0], slip[0] + "q", 1)
        tasks[str(number)], wanted[str(number)] = texts, right
    found = fused_beside_prose(tasks, style, draw, **settings)
    assert {task: found[task] for task in wanted} == wanted


@pytest.mark.parametrize(("first", "second"), LITERALS + CODE)
def test_clean_up_keeps_apart_what_differs_in_a_mark(first, second):
    assert len(set(split_words(pa.array([first, second]), clean=True).fingerprints())) == 2


def one_task(*texts):
    return log_of(*(("t", worker, text) for worker, text in enumerate(texts)))


def fused(*texts, **settings):
    return aggregate(one_task(*texts), fuse=True, **settings).tasks["fused"].item()


def test_a_majoritys_sign_counts_inside_a_token_of_code():
    texts = ["total=-72 units", "totl=-72 units", "total=-72 unit", "total=72 units", "total=72 units"]
    assert fused(*texts) == "total=-72 units"


def test_code_is_never_spliced():
    texts = ["ls -l src | wc", "ls -a src | wc -l", "ls -l -a | wc -l", "find src -type f | wc -l"]
    assert fused(*texts) in texts


def test_two_answers_that_differ_in_a_mark_do_not_pool_their_votes():
    texts = ["f(x)", "f(x)", "f[x]", "f[x]", "g(x)", "g(x)", "g(x)"]
    assert chosen(aggregate(one_task(*texts))) == {"t": "g(x)"}


@pytest.mark.parametrize("command", ["git status", "sudo apt-get instal numpy", "echo hello"])
def test_a_text_that_a_majority_typed_is_neither_revised_nor_given_the_crowds_habits(command, settings):
    texts = [command] * 3 + [command.capitalize() + " now."] * 2
    rows = [(str(number), "p", text) for number, text in enumerate(SENTENCES)]
    log = pd.concat([one_task(*texts), log_of(*rows)])
    assert column(aggregate(log, fuse=True, **settings).tasks, "fused")["t"] == command


@pytest.mark.parametrize("command", ["cat Notes.txt", "git add .", "SELECT name FROM users;", "call myName"])
def test_gold_in_prose_does_not_restyle_what_may_be_a_command(command):
    for style in ("verbatim", "sentences"):
        assert fused_beside_prose({"t": [command] * 5}, style, random.Random(0))["t"] == command


def test_gold_that_is_mostly_code_sets_no_style():
    gold = pd.Series(["ls -l", "x = 1", "f(x)", "cd ..", "git push origin", "npm run build", "go test all"])
    rows = [(str(task), "a", text) for task, text in gold.items()]
    log = pd.concat([one_task(*['echo "Hello there"'] * 3), log_of(*rows)])
    assert (
        column(aggregate(log, fuse=True, gold=gold.rename(str)).tasks, "fused")["t"] == 'echo "Hello there"'
    )


def test_a_units_case_is_the_majoritys():
    tasks = {"t": ["It gives 5 mW at most."] * 3 + ["It gives 5 MW at most."] * 2}
    assert fused_beside_prose(tasks, "verbatim", random.Random(0))["t"] == "it gives 5 mW at most"


def test_with_a_language_a_majoritys_number_in_words_is_kept():
    ends = ("now", "then", "today", "now", "now")
    texts = [f"it was minus {'fifteen' if i < 3 else 'fifty'} out there {end}" for i, end in enumerate(ends)]
    assert "minus fifteen" in fused_beside_prose({"t": texts}, "none", random.Random(0), language="en")["t"]


@pytest.mark.parametrize(
    ("typed", "other", "is_settled"),
    [("the fairy", "the ferry", False), ("gate 15", "gate fifty", True), ("gate fifty", "gate 15", True)],
)
def test_where_the_weights_chose_another_text_a_majoritys_stands_unless_both_are_words(
    typed, other, is_settled
):
    settled = settled_texts(scored_answers(other, typed, typed), frozenset())
    assert settled.to_pylist() == [typed if is_settled else None]


def test_a_ring_is_one_head_and_a_distrusted_answer_is_none():
    weight, source = np.array([0.5, 0.5, 1, 0.6, 0.4]), np.array([0, 0, 2, 3, 4])
    weights = AnswerWeights(weight, source, is_pasted=np.zeros(5, bool), task=np.zeros(5, int))
    assert DefendedBlock(None, weights).heads.tolist() == [0.5, 0.5, 1, 1, 0]


def test_workers_who_fail_gold_make_no_majority():
    gold = pd.Series(dict(enumerate(SENTENCES[:12])))
    rows = [(task, worker, text) for task, text in gold.items() for worker in CAREFUL]
    rows += [(task, worker, f"{worker}{task}") for task in gold.index for worker in CARELESS]
    rows += [(99, worker, "it is 72" if worker in CARELESS else "it is -72") for worker in CARELESS + CAREFUL]
    assert column(aggregate(log_of(*rows), fuse=True, gold=gold).tasks, "fused")[99].endswith("-72")


@pytest.mark.parametrize("language", [None, "en"])
def test_gold_never_teaches_that_one_number_stands_for_another(language):
    gold = pd.Series(
        {f"g{i}": f"we saw fifty {what} there" for i, what in enumerate(["cows", "hens", "men"])}
    )
    rows = [(task, worker, text.replace("fifty", "15")) for task, text in gold.items() for worker in "ab"]
    log = pd.concat([one_task(*["they had 15 dogs"] * 2), log_of(*rows)]).astype(str)
    tasks = aggregate(log, fuse=True, gold=gold, language=language).tasks
    assert column(tasks, "fused")["t"] == "they had 15 dogs"


def test_the_grammar_takes_ordinary_writing_for_prose():
    texts = [
        *SENTENCES,
        "Dr. Lee paid $5.20 (tax: 8%) on 3/4, see https://lee.org/?a=1 <noise> 👍",
        '"Well--no," she said...  and/or AT&T\'s [laughs] yes,no ; « oui ! »',
        "12 High St.\r\nLeeds, LS1 4AB\n",
        "价格=5元*2",
        "",
    ]
    assert not literals.is_code(pa.array(texts)).any()
