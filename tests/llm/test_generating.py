"""Batches, caches and sampling."""

import numpy as np
import partita as pt
import pytest
from language_models import VOCABULARY, greedy, tokenizer
from networks import on_ranks
from partita import llm
from partita.llm._model import describe
from partita.llm._runner import Piece, Runner
from partita.llm._sampler import Sampling
from partita.llm._scheduler import SIZES, Request, Scheduler

GREEDY = Sampling(0, 1, 0)


def prompt(length, seed=0):
    return np.random.default_rng(seed).integers(3, VOCABULARY, length).tolist()


def request(number, tokens, count=6):
    return Request(number, list(tokens), len(tokens) + count, GREEDY, frozenset())


def finish(scheduler):
    steps = []
    while scheduler.is_busy:
        steps.append([made.request.number for made in scheduler.step()])
    return steps


@pytest.mark.parametrize("ranks", [1, 3])
def test_requests_that_come_and_go_each_get_their_own_answer_without_new_plans(llama, ranks):
    on_ranks(ranks, "auto_parallel")
    runner = Runner(describe(llama[0], None), None, slots=3, progress=False)
    runner.prepare(SIZES)
    planning, scheduler = runner.plan_seconds, Scheduler(runner)
    prompts = [prompt(length, seed) for seed, length in enumerate([5, 300, 1, 70, 33, 2, 506])]
    requests = [request(number, tokens) for number, tokens in enumerate(prompts)]
    for each in requests:
        scheduler.add(each)
        scheduler.step()
    scheduler.cancel(3)
    assert max(map(len, finish(scheduler))) > 1 and runner.plan_seconds == planning
    assert len(requests.pop(3).tokens) < len(prompts.pop(3)) + 6
    for each, tokens in zip(requests, prompts, strict=True):
        sure = greedy(llama[1], tokens, 6)
        assert (
            len(each.tokens) == len(tokens) + 6 and each.tokens[len(tokens) :][: len(sure)] == sure
        )


def test_an_answer_goes_on_while_a_long_prompt_is_read(llama):
    scheduler = Scheduler(Runner(describe(llama[0], None), None, slots=2, progress=False))
    scheduler.add(request(0, prompt(3), count=20))
    scheduler.step()
    scheduler.add(request(1, prompt(300), count=1))
    steps = finish(scheduler)
    assert steps[:4] == [[0]] * 4 and all(0 in step for step in steps)


def test_a_conversation_finds_its_slot_again(llama):
    scheduler = Scheduler(Runner(describe(llama[0], None), None, slots=2, progress=False))
    opening = prompt(200)
    first, other = request(0, opening + prompt(40, 1)), request(1, opening + prompt(9, 2))
    for each in first, other:
        scheduler.add(each)
        finish(scheduler)
    longer = first.tokens + prompt(3, 3)
    scheduler.add(again := request(2, longer))
    finish(scheduler)
    sure = greedy(llama[1], longer, 6)
    assert (
        again.reused == len(first.tokens) - 1
        and again.tokens[len(longer) :][: len(sure)] == sure != []
    )


@pytest.mark.parametrize(("ranks", "temperature", "top_p"), [(1, 1.0, 1.0), (3, 0.7, 0.3)])
def test_tokens_are_drawn_from_the_nucleus_by_their_probabilities(llama, ranks, temperature, top_p):
    on_ranks(ranks, "auto_parallel")
    runner = Runner(describe(llama[0], None), 8, slots=64, progress=False)
    counts = np.zeros(VOCABULARY)
    for turn in range(80):
        pieces = [Piece(i, 0, [7], Sampling(temperature, top_p, 64 * turn + i)) for i in range(64)]
        np.add.at(counts, runner.next_tokens(pieces, 64), 1)
    weights = np.exp(
        runner.all_logits(Piece(0, 0, [7]), 1).asnumpy()[0].astype(float) / temperature
    )
    likelier = (weights[None] * (weights[None] > weights[:, None])).sum(1) / weights.sum()
    weights[likelier >= top_p] = 0
    expected = counts.sum() * weights / weights.sum()
    assert (weights > 0).sum() > 2 and not counts[weights == 0].any()
    assert (abs(counts - expected) < 5 * np.sqrt(expected) + 2).all()


def test_a_seed_gives_one_answer_on_any_number_of_ranks(llama):
    answers = []
    for ranks, seed in (1, 5), (1, 5), (4, 5), (1, 6):
        on_ranks(ranks, "auto_parallel")
        answers.append(
            "".join(llm.load(llama[0]).generate("Hello", 12, seed=seed, ignore_eos=True))
        )
    assert answers[0] == answers[1] == answers[2] != answers[3]


def test_generate_ends_at_its_limits_and_survives_other_calls(llama):
    model = llm.load(llama[0], context=40)
    ids = tokenizer().encode("A rank is").ids

    def pieces(count=None, **settings):
        return model.generate(
            "A rank is", count, temperature=0, raw=True, ignore_eos=True, **settings
        )

    whole, sure = "".join(pieces()), greedy(llama[1], ids, 5)
    assert sure and "".join(pieces(len(sure))) == tokenizer().decode(sure)
    assert "".join(pieces(1000)) == whole == "".join(pieces(40 - len(ids)))
    assert "".join(pieces(stop=[whole[12:16], "never"])) == whole[: whole.index(whole[12:16])]
    first, second = pieces(), pieces()
    start = next(first)
    assert model.logits(pt.Tensor([5, 6, 7])).shape == (3, VOCABULARY)
    assert "".join(second) == whole == start + "".join(first)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda model: model.logits([]), "no tokens"),
        (lambda model: model.logits([1, VOCABULARY]), "tokens are 0 to 600"),
        (lambda model: model.logits([-1]), "tokens are 0 to 600"),
        (lambda model: model.logits([1] * 41), "context has 40 tokens, but the prompt has 41"),
        (lambda model: model.plan(0), "1 to 256 tokens"),
        (lambda model: model.generate("a", 0), "max_tokens"),
        (lambda model: model.generate("a", top_p=2), "top_p"),
        (lambda model: model.generate("a", temperature=float("nan")), "temperature"),
        (lambda model: model.generate("\ud800"), "Unicode"),
    ],
)
def test_bad_calls(llama, call, message):
    with pytest.raises(ValueError, match=message):
        call(llm.load(llama[0], context=40))
