"""Which edits a word list may propose, as docs/fusion.md states it."""

from dataclasses import replace

import numpy as np
import pytest

from hrrasa_spark import aggregate
from hrrasa_spark.fields.text.fusion import revision
from hrrasa_spark.fields.text.fusion.edits import EditKind, propose_edits
from hrrasa_spark.fields.text.fusion.lexicon import load_lexicon
from tests.logs import log_of


@pytest.fixture
def draft_of(monkeypatch):
    """Return a function that gives the draft which the vote makes of one task's texts."""

    def run(*texts):
        drafts = []
        monkeypatch.setattr(revision, "propose_edits", lambda draft, is_revised: drafts.append(draft) or [])
        aggregate(log_of(*(("t", i, text) for i, text in enumerate(texts))), fuse=True, language="en")
        return drafts[-1]

    return run


def typed_edits(draft):
    edits = propose_edits(draft, np.array([True]))
    return {"".join(edit.words).strip() for edit in edits if edit.kind is EditKind.TYPED}


@pytest.mark.parametrize(("share", "may_be_edited"), [(0.6, False), (0.599, True)])
def test_a_name_is_never_edited_if_it_has_60_percent_of_the_votes(draft_of, share, may_be_edited):
    agreed, other = "Kowalsky", "Kowalski"
    draft = draft_of(*(f"we paid {word} for the horse" for word in (agreed, agreed, agreed, other)))
    shares = np.where(np.array(draft.plain) == agreed.lower(), share, draft.vote.share)
    draft = replace(draft, vote=replace(draft.vote, share=shares))
    assert (other in typed_edits(draft)) == may_be_edited


def test_an_edit_replaces_up_to_four_slots_with_what_a_worker_typed(draft_of):
    agreed = "and then we saw them on the way to the old house"
    other = agreed.replace("them", "them many quite small blue cars")
    edits = typed_edits(draft_of(agreed, agreed, agreed, other))
    assert {"many quite small blue", "quite small blue cars"} <= edits
    assert "many quite small blue cars" not in edits


@pytest.mark.parametrize(
    ("spelling", "word", "is_offered"),
    [
        ("kxtchxn", "kitchen", True),
        ("kxtxhxn", "kitchen", False),
        ("kxttlx", "kettle", True),
        ("hoxse", "horse", True),
        ("hxxse", "horse", False),
    ],
)
def test_a_respelling_is_within_two_typing_errors_or_one_for_up_to_five_letters(spelling, word, is_offered):
    assert (word in load_lexicon("en").neighbours({spelling})[spelling]) == is_offered
