"""`partita serve`, with the openai package as its client."""

import contextlib
import json
import os
import random
import signal
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import urlsplit

import openai
import pytest
from benchmarks.llm.server import serving
from job import is_running, wait_for
from language_models import greedy, make_folder, tokenizer

KEY = "s3cret"
HELLO = [{"role": "user", "content": "Hello"}]
ENDLESS = {"model": "", "prompt": "a", "max_tokens": 59_000, "extra_body": {"ignore_eos": True}}


@pytest.fixture(scope="module")
def server(llama):
    with serving(llama[0], "-n", 2, "--api-key", KEY, "--timeout", 20) as running:
        yield running


@pytest.fixture(scope="module")
def long_winded(tmp_path_factory):
    folder = tmp_path_factory.mktemp("long")
    make_folder(folder, max_position_embeddings=60_000)
    return folder, "-n", 2, "--context", 60_000, "--slots", 2


def send(server, path, body=None, key=KEY, **headers):
    """The status and the JSON of the answer."""
    with contextlib.closing(HTTPConnection(urlsplit(server.url).netloc, timeout=60)) as connection:
        data = json.dumps(body) if isinstance(body, dict) else body
        headers["Authorization"] = f"Bearer {key}"
        connection.request("GET" if body is None else "POST", path, data, headers)
        response = connection.getresponse()
        return response.status, json.load(response)


def open_requests(server):
    return send(server, "/health", key="")[1]["open_requests"]


def test_models_and_completions(server, llama):
    client, ids = server.client(KEY), tokenizer().encode("A rank is").ids
    assert server.url.startswith("http://127.0.0.1:")
    (model,) = client.models.list()
    assert model.id == llama[0].name == client.models.retrieve(model.id).id
    sure = greedy(llama[1], ids, 8)
    for prompt in "A rank is", ids, ["A rank is"]:
        done = client.completions.create(
            model=model.id, prompt=prompt, max_tokens=len(sure), temperature=0
        )
        assert (done.choices[0].text, done.choices[0].finish_reason) == (
            tokenizer().decode(sure),
            "length",
        )
        assert (done.usage.prompt_tokens, done.usage.total_tokens) == (len(ids), len(ids + sure))
    assert done.usage.prompt_tokens_details.cached_tokens == len(ids) - 1


def test_chat_with_seeds_streams_and_stops(server):
    def chat(**settings):
        settings = {"messages": HELLO, "seed": 1, "max_completion_tokens": 30} | settings
        return server.client(KEY).chat.completions.create(model="any", **settings)

    whole = chat()
    text = whole.choices[0].message.content
    parts = [{"role": "user", "content": [{"type": "text", "text": "Hello"}]}]
    assert (
        text
        == chat(messages=parts).choices[0].message.content
        != chat(seed=2).choices[0].message.content
    )
    *chunks, last = chat(stream=True, stream_options={"include_usage": True})
    assert "".join(chunk.choices[0].delta.content for chunk in chunks) == text
    assert [chunk.choices[0].finish_reason for chunk in chunks[-2:]] == [
        None,
        whole.choices[0].finish_reason,
    ]
    assert (
        chunks[0].choices[0].delta.role == "assistant"
        and last.usage.total_tokens == whole.usage.total_tokens
    )
    stopped = chat(stop=text[20:24]).choices[0]
    assert (stopped.message.content, stopped.finish_reason) == (
        text[: text.index(text[20:24])],
        "stop",
    )


BAD = [
    ("{", None),
    ("[" * 100_000, None),
    (b"\xff\xfe\xfd", None),
    ({"messages": []}, "messages"),
    ({"messages": [{"role": "king", "content": "a"}]}, "messages"),
    ({"messages": [{"role": "user", "content": [{"type": "image_url"}]}]}, "messages"),
    ({"messages": [{"role": "user", "content": "\ud800"}]}, "messages"),
    ({"messages": [{"role": "user", "content": "word " * 600}]}, "messages"),
    ({"messages": HELLO, "max_tokens": 512}, "messages"),
    ({"messages": HELLO, "max_tokens": 0}, "max_tokens"),
    ({"messages": HELLO, "temperature": float("nan")}, "temperature"),
    ({"messages": HELLO, "seed": "1"}, "seed"),
    ({"messages": HELLO, "stop": [1]}, "stop"),
    ({"messages": HELLO, "n": 2}, "n"),
    ({"messages": HELLO, "tools": [{}]}, "tools"),
]


def test_refusals_are_openais_error_objects(server):
    for body, param in BAD:
        status, answer = send(server, "/v1/chat/completions", body)
        assert (status, answer["error"]["param"], answer["error"]["type"]) == (
            400,
            param,
            "invalid_request_error",
        )
    for prompt in "", [601], [2**70], [True], ["a", "b"], None:
        assert send(server, "/v1/completions", {"prompt": prompt})[0] == 400
    assert send(server, "/v1/completions", b"", **{"Content-Length": str(2**40)})[0] == 413
    assert send(server, "/v1/completions", iter([b" " * 2**19] * 2 + [b" "]))[0] == 413
    assert [
        send(server, path)[0] for path in ("/v1/other", "/v1/models/other", "/v1/completions")
    ] == [404, 404, 405]
    assert (
        send(server, "/health", key="")[0] == 200 and send(server, "/v1/models", key="é")[0] == 401
    )
    with pytest.raises(openai.AuthenticationError) as refused:
        server.client("wrong").models.list()
    assert refused.value.code == "invalid_api_key"
    with pytest.raises(openai.BadRequestError) as refused:
        server.client(KEY).completions.create(model="", prompt="word " * 600)
    assert refused.value.code == "context_length_exceeded"


def test_a_busy_port_is_named(job, server, llama):
    port = urlsplit(server.url).port
    assert f"cannot listen on 127.0.0.1, port {port}" in job.refusal(
        "serve", llama[0], "--port", port
    )


def resident_mib(pids):
    return sum(int(Path(f"/proc/{pid}/statm").read_text().split()[1]) for pid in pids) / 256


def hang_up(server, dice):
    body = json.dumps({"prompt": "a", "max_tokens": 500, "stream": dice.random() < 0.5}).encode()
    head = f"POST /v1/completions HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {KEY}\r\n"
    data = f"{head}Content-Length: {len(body)}\r\n\r\n".encode() + body
    with socket.create_connection(("127.0.0.1", urlsplit(server.url).port)) as connection:
        connection.sendall(data[: dice.choice([30, -5, None, None])])
        time.sleep(dice.random() / 50)


@pytest.mark.parametrize("count", [400, pytest.param(2000, marks=pytest.mark.long)])
def test_a_soak_gives_each_its_own_answer_and_does_not_grow(server, llama, count):
    dice, client = random.Random(0), server.client(KEY)
    shared = [dice.randrange(3, 601) for _ in range(150)]
    prompts = [
        shared[: dice.choice([0, 9, 150])] + dice.sample(range(3, 601), dice.randint(1, 90))
        for _ in range(40)
    ]
    cases = [(ids, sure) for ids in prompts if (sure := greedy(llama[1], ids, 8))]

    def ask(number):
        dice = random.Random(number)
        if number % 10 == 0:
            return hang_up(server, dice)
        if number % 10 == 1:
            assert send(server, "/v1/chat/completions", dice.choice(BAD)[0])[0] == 400
        ids, sure = dice.choice(cases)
        settings = {"max_tokens": len(sure), "temperature": 0, "extra_body": {"ignore_eos": True}}
        chunks = client.completions.create(model="", prompt=ids, stream=True, **settings)
        text = "".join(chunk.choices[0].text for chunk in chunks)
        assert tokenizer().decode(ids + sure).endswith(text.lstrip("\ufffd")) and text

    with ThreadPoolExecutor(72) as pool:  # 8 run, and 64 wait.
        list(pool.map(ask, range(count, count + 200)))
        before = resident_mib(server.descendants())
        list(pool.map(ask, range(count)))
    wait_for(lambda: open_requests(server) == 0)
    assert resident_mib(server.descendants()) < before + 6


def cpu_seconds(pids):
    ticks = (Path(f"/proc/{pid}/stat").read_text().split()[13:15] for pid in pids)
    return sum(int(user) + int(system) for user, system in ticks) / os.sysconf("SC_CLK_TCK")


@pytest.mark.alone
def test_the_queue_hang_ups_idling_and_sigterm(long_winded):
    files = set(Path("/dev/shm").iterdir())
    with serving(*long_winded, "--queue", 1, "--timeout", 2) as server:
        client, pids = server.client(), server.descendants()
        streams = [client.completions.create(stream=True, **ENDLESS) for _ in range(3)]
        with pytest.raises(openai.RateLimitError):
            client.completions.create(model="", prompt="a")
        for stream in streams:
            stream.close()
        wait_for(lambda: open_requests(server) == 0, seconds=5)
        before = cpu_seconds(pids)
        time.sleep(3)
        assert cpu_seconds(pids) - before < 0.5
        stream = client.completions.create(stream=True, **ENDLESS)
        next(stream)
        server.process.terminate()
        with pytest.raises(openai.APIError, match="the server is ending"):
            list(stream)
        assert server.process.wait(20) == 0 and "error" not in server.process.stderr.read()
    assert not any(map(is_running, pids)) and set(Path("/dev/shm").iterdir()) == files


def test_a_lost_rank_fails_the_open_requests_and_is_named(long_winded):
    with serving(*long_winded) as server, ThreadPoolExecutor(1) as pool:
        client, pids = server.client(), server.descendants()
        (victim,) = [
            pid
            for pid in pids
            if b"OMPI_COMM_WORLD_RANK=1\0" in Path(f"/proc/{pid}/environ").read_bytes()
        ]
        whole = pool.submit(client.completions.create, **ENDLESS)
        stream = client.completions.create(stream=True, **ENDLESS)
        wait_for(lambda: open_requests(server) == 2)
        os.kill(victim, signal.SIGKILL)
        with pytest.raises(openai.APIError, match="lost a rank"):
            list(stream)
        assert whole.exception().status_code == 503
        assert server.process.wait(30) != 0 and "rank 1 on host" in server.process.stderr.read()
    assert not any(map(is_running, pids))
