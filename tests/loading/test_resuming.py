"""After `restore`, no way of going on skips or repeats a batch, and a position is never wrong."""

import itertools
import pickle

import pytest

import graphpad as gp

from helpers import numbered, real_ids

DATA, BUDGET = numbered([1] * 8), gp.Budget(2, nodes=1, edges=0)  # A step has one graph.
ORDER = [gp.plan(DATA, BUDGET, seed=0, epoch=epoch).ids[:, 0].tolist() for epoch in range(4)]


def restored(step=5, **options):
    loader = gp.Loader(DATA, BUDGET, seed=0, **options)
    loader.restore({**loader.position(), "epoch": 1, "step": step})
    return loader


def first_label(state, batch):
    return state, batch.globals[0]


def scanned(loader, *arguments, **options):
    return loader.scan(first_label, None, *arguments, **options)[1].tolist()


WAYS = {
    "loop": real_ids,
    "epoch": lambda loader: real_ids(loader.epoch(1)),
    "epoch with a start": lambda loader: real_ids(loader.epoch(1, len(ORDER[1]) - len(loader))),
    "scan": lambda loader: scanned(loader, 1),
    "a pickle": lambda loader: real_ids(pickle.loads(pickle.dumps(loader)).epoch(1)),
}
LOOKS = {
    "nothing": lambda loader: None,
    "a peek": lambda loader: next(iter(loader)),
    "two peeks": lambda loader: (next(iter(loader)), next(iter(loader))),
    "an unused iterator": iter,
    "a peek at the epoch": lambda loader: next(iter(loader.epoch(1))),
    "another epoch": lambda loader: list(loader.epoch(0)),
}


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("look", LOOKS)
@pytest.mark.parametrize("step", [0, 5, 7])
def test_the_rest_of_a_restored_epoch_comes_once(way, look, step):
    loader = restored(step)
    LOOKS[look](loader)
    assert WAYS[way](loader) == ORDER[1][step:]
    if way != "a pickle":
        assert (loader.position()["epoch"], loader.position()["step"]) == (2, 0)
        assert real_ids(loader.epoch(1)) == ORDER[1]
        assert real_ids(loader) == ORDER[2]


def test_a_start_overrides_the_restored_step_and_pieces_continue_from_it():
    loader = restored()
    assert real_ids(loader.epoch(1, start=0)) == ORDER[1]
    assert scanned(loader, 1, stop=6) + scanned(loader, 1) == ORDER[1][5:]


def test_a_loop_that_is_left_on_purpose_ends_its_epoch():
    loader = restored(2, prefetch=2)
    assert real_ids(itertools.islice(loader, 2)) == ORDER[1][2:4]
    assert real_ids(loader) == ORDER[2]


def test_training_by_peeks_cannot_stick_at_the_restored_batch():
    loader = restored()
    with pytest.raises(ValueError, match="step 5 of epoch 1.*iter.loader. once"):
        [next(iter(loader)) for _ in range(100)]


@pytest.mark.parametrize("evaluate", [list, WAYS["scan"], WAYS["epoch"]])
def test_a_pass_inside_a_loop_gives_no_wrong_position(evaluate):
    loader = gp.Loader(DATA, BUDGET, seed=0)
    for step, _ in enumerate(loader, 1):
        if step == 3:
            evaluate(loader)
            with pytest.raises(ValueError, match="step 3 of epoch 0.*loader.predict"):
                loader.position()
        else:
            loader.predict(lambda batch: batch.globals)
            assert loader.position()["step"] == step % 8


def test_batches_that_are_read_by_number_give_no_position():
    for read in (lambda epoch: [epoch[step] for step in range(8)], pickle.dumps):
        loader = gp.Loader(DATA, BUDGET, seed=0)
        assert loader.epoch(0)[0].is_padded
        assert loader.position()["step"] == 0
        read(loader.epoch(0))
        with pytest.raises(ValueError, match="state of Grain's iterator"):
            loader.position()
        list(loader)
        read(loader.epoch(0))
        assert loader.position()["epoch"] == 1


@pytest.mark.parametrize("last", [3, 8])
def test_a_pass_inside_the_last_step_of_a_loop_gives_no_wrong_position(last):
    loader = gp.Loader(DATA, BUDGET, seed=0)
    for step, _ in enumerate(loader.epoch(2), 1):
        if step == last:
            list(loader.epoch(0))
        if step == last < 8:
            break
    if last == 8:
        assert (loader.position()["epoch"], loader.position()["step"]) == (3, 0)
    else:
        with pytest.raises(ValueError, match="came to step 3 of epoch 2"):
            loader.position()
