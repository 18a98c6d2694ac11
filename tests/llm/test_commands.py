"""`partita generate` and `partita chat`, on processes."""

import pytest
from job import mpirun
from language_models import greedy, make_gguf, tokenizer
from partita import llm

PROMPT = '-n 3: "$HOME" `x` =\né'


def chat_tokens(*turns):
    text = "".join(f"<|im_start|>{role}\n{content}<|im_end|>\n" for role, content in turns)
    return tokenizer().encode(text + "<|im_start|>assistant\n").ids


def test_generate_prints_the_answer_and_reports_it(job, llama):
    words = f"--prompt={PROMPT}", "--system", ":", "--max-tokens", 9, "--temperature", 0
    done = job.call("generate", llama[0], "-n", 3, *words, "--ignore-eos", "--report", "r.json")
    report = job.read_json("r.json")
    assert report["prompt_tokens"] == chat_tokens(("system", ":"), ("user", PROMPT))
    sure = greedy(llama[1], report["prompt_tokens"], 9)
    assert len(report["tokens"]) == 9 and report["tokens"][: len(sure)] == sure != []
    assert report["text"] == tokenizer().decode(report["tokens"])
    assert done.stdout.split() == report["text"].split() and "loading" in done.stderr
    assert all(report[f"{part}_seconds"] > 0 for part in ("load", "plan", "prompt", "decode"))
    assert len({rank["pid"] for rank in report["per_rank"]}) == 3


def test_generate_leaves_the_standard_input_to_a_shells_loop(job, llama):
    loop = (
        "sh",
        "-c",
        'while read -r line; do "$@" --prompt "$line" --report "new/$line"; done',
        "sh",
    )
    job.call("generate", llama[0], "-n", 2, "--max-tokens", 1, under=loop, stdin="one\ntwo\n")
    assert sorted(file.name for file in (job.folder / "new").iterdir()) == ["one", "two"]


def test_generate_under_the_users_mpirun_samples_as_python_does(job, llama):
    path = make_gguf(job.folder / "m.gguf", llama[1])
    words = "--raw", "--prompt", "A rank " * 100, "--seed", -3, "--top-p", 0.5, "--max-tokens", 8
    done = job.call("generate", path, *words, "--plan", "--report", "r.json", under=mpirun(2))
    pieces = llm.load(path).generate("A rank " * 100, 8, seed=-3, top_p=0.5, raw=True)
    assert job.read_json("r.json")["text"] == "".join(pieces)
    assert done.stdout.count("operators on 2 ranks") == 1


def test_every_process_of_a_job_gets_the_same_pieces(job, llama):
    job.python(
        f"""
        from partita import llm
        pt.set_auto_parallel_context(parallel_mode="auto_parallel")
        model = llm.load({str(llama[0])!r}, quantize="Q8_0")
        text = "".join(model.generate("Hello", 9, ignore_eos=True))
        assert text and text == communication.broadcast(text)
        assert model.logits([1, 2, 3]).asnumpy().shape == (3, 601)
        """,
        2,
    )


def test_chat_remembers_its_turns_and_skips_lines_that_it_cannot_take(job, llama):
    lines = "\ufeffHello\r\n\n" + "word " * 600 + "\nAnd you?"
    done = job.call("chat", llama[0], "-n", 2, "--temperature", 0, "--max-tokens", 5, stdin=lines)
    model, turns = llm.load(llama[0]), [{"role": "user", "content": "Hello"}]
    first = "".join(model.generate(turns, 5, temperature=0))
    turns += [{"role": "assistant", "content": first}, {"role": "user", "content": "And you?"}]
    second = "".join(model.generate(turns, 5, temperature=0))
    assert done.stdout.split() == f"> {first}\n> > > {second}\n> ".split()
    assert done.stderr.count("that line is left out: the context has 512 tokens") == 1


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--temperature", "hot"], "--temperature"),
        (["--context", 4], "the context has 4 tokens"),
        (["--memory-limit", "1KiB"], "no plan was found that fits"),
    ],
)
def test_a_refusal_is_one_line(job, llama, words, message):
    assert message in job.refusal("generate", llama[0], "-n", 2, "--prompt", "Hello", *words)


def test_without_the_extra_the_command_says_so(job):
    line = job.refusal("serve", "m.gguf", env={"PARTITA_PYTHON": "/usr/bin/python3"})
    assert "pip install '.[llm]'" in line
