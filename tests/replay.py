"""Plays generated queries and edits on a drop-in and on its original."""

import copy
import pickle

from hypothesis import strategies as st

from onecopy._store import edits
from onecopy._store.edits import held_lists, overrides, rows
from onecopy._store.share import moving as share
from support import exact

COCO_INDEXES = ["anns", "imgs", "cats", "imgToAnns", "catToImgs"]


def sweep_at_once(monkeypatch):
    """Makes a dozen records take the paths that millions do."""
    monkeypatch.setattr(rows, "_MIN_HELD", 1)
    monkeypatch.setattr(overrides, "_MAX_LOOSE", 3)
    monkeypatch.setattr(overrides, "_MIN_CHANGES_FOR_NUMBERS", 2)
    monkeypatch.setattr(held_lists, "_MIN_HELD_ITEMS", 1)


def share_everything(monkeypatch):
    monkeypatch.setattr(edits, "MIN_RECORDS", 5)
    monkeypatch.setattr(share, "_MIN_SIZE", 1)


def real(value):
    """With every proxy as a real list or dict."""
    if isinstance(value, dict):
        return {key: real(item) for key, item in value.items()}
    return [real(item) for item in value] if isinstance(value, list) else value


def whole(coco, names=COCO_INDEXES):
    indexes = [getattr(coco, name) for name in names]
    return exact(real([coco.dataset, *indexes, *map(len, indexes)]))


def step(function, *arguments):
    return st.tuples(st.just(function), st.tuples(*arguments))


COPIES = [step(copy.deepcopy), step(copy.copy), step(lambda c: pickle.loads(pickle.dumps(c)))]


def play(dataset, script, summary):
    answers = []
    for function, arguments in script:
        try:
            answer = function(dataset, *arguments)
        except (KeyError, IndexError, TypeError) as error:
            answer = "missing" if isinstance(error, KeyError) else type(error)
        if type(answer) is type(dataset):
            dataset = answer
        else:
            answers.append(repr(answer))
        del answer  # or it would keep its records held
    return answers, repr(summary(dataset))
