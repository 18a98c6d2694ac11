"""The HTTP server, which is a thread of rank 0. It hands requests to the ranks through `orders`,
and gets their tokens by `deliver`."""

import asyncio
import contextlib
import hmac
import itertools
import json
import os
import socket
import time
from collections.abc import AsyncIterator, Iterator
from pathlib import Path
from queue import SimpleQueue
from typing import cast

from aiohttp import web
from aiohttp.typedefs import Handler

from partita.llm._commands.openai import Ask, Json, Refusal, Reply, read_ask, usage_of
from partita.llm._commands.options import Options
from partita.llm._model import check_tokens, text_of
from partita.llm._runner import Runner
from partita.llm._scheduler import Made, Request
from partita.llm._text.stream import TextStream
from partita.llm._text.template import Message
from partita.llm._text.tokenizer import read_tokenizer

Order = Request | int  # A number cancels that request.
_Inbox = asyncio.Queue[Made | Refusal]

_LEAST_BODY_LIMIT = 2**20
_BYTES_OF_A_TOKEN = 32  # A longer context raises that limit.


def _event(data: Json | str) -> bytes:
    return f"data: {data if isinstance(data, str) else json.dumps(data)}\n\n".encode()


class Web:
    def __init__(self, options: Options, runner: Runner) -> None:
        """It takes the port at once, so that a busy one is reported before the model is loaded."""
        self._options, self._runner = options, runner
        self._tokenizer = read_tokenizer(runner.model.path)
        try:
            family, *_, address = socket.getaddrinfo(
                options.host, options.port, type=socket.SOCK_STREAM
            )[0]
            self._socket = socket.create_server(address, family=family, backlog=1024)
        except (OSError, UnicodeError) as error:
            raise ValueError(
                f"cannot listen on {options.host}, port {options.port}: {error}"
            ) from None
        host, port = self._socket.getsockname()[:2]
        self.url = f"http://{f'[{host}]' if ':' in host else host}:{port}/v1"
        self.orders: SimpleQueue[Order] = SimpleQueue()
        self._loop = asyncio.new_event_loop()
        self._body_limit = max(_LEAST_BODY_LIMIT, _BYTES_OF_A_TOKEN * runner.context)
        local_name = Path(os.path.normpath(runner.model.path)).name.removesuffix(".gguf")
        self._name = local_name if Path(options.model).expanduser().exists() else options.model
        self._started = int(time.time())
        self._numbers = itertools.count()
        self._open: dict[int, _Inbox] = {}
        self._failure: Refusal | None = None

    def run(self) -> None:
        app = web.Application(client_max_size=self._body_limit, middlewares=[self._guard])
        app.router.add_get("/health", self._health)
        app.router.add_get("/v1/models", self._models)
        app.router.add_get("/v1/models/{name:.+}", self._models)
        app.router.add_post("/v1/chat/completions", self._complete)
        app.router.add_post("/v1/completions", self._complete)
        site = web.AppRunner(app, handler_cancellation=True, access_log=None, auto_decompress=False)
        self._loop.run_until_complete(site.setup())
        self._loop.run_until_complete(web.SockSite(site, self._socket, backlog=1024).start())
        print(f"partita: serving {self._name} at {self.url}", flush=True)
        self._loop.run_forever()

    def deliver(self, tokens: list[Made]) -> None:
        """For another thread."""

        def sort() -> None:
            for made in tokens:
                if made.request.number in self._open:
                    self._open[made.request.number].put_nowait(made)

        self._loop.call_soon_threadsafe(sort)

    def fail(self, cause: str) -> None:
        """For another thread. Gives all requests an error, and waits a moment until they have
        it."""

        async def tell() -> None:
            self._failure = Refusal(503, cause)
            for inbox in self._open.values():
                inbox.put_nowait(self._failure)
            while self._open:
                await asyncio.sleep(0.01)

        with contextlib.suppress(TimeoutError):
            asyncio.run_coroutine_threadsafe(tell(), self._loop).result(0.5)

    @web.middleware
    async def _guard(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        try:
            if self._failure:
                raise self._failure
            if request.path != "/health":
                self._check_key(request)
            if (request.content_length or 0) > self._body_limit:
                raise web.HTTPRequestEntityTooLarge(self._body_limit, request.content_length or 0)
            return await handler(request)
        except web.HTTPRequestEntityTooLarge:
            refusal = Refusal(413, f"a request has at most {self._body_limit} bytes")
        except web.HTTPClientError as error:
            refusal = Refusal(error.status, f"{error.reason}: {request.method} {request.path}")
        except Refusal as error:
            refusal = error
        headers = {401: {"WWW-Authenticate": "Bearer"}, 429: {"Retry-After": "1"}}.get(
            refusal.status
        )
        return web.json_response(refusal.body, status=refusal.status, headers=headers)

    def _check_key(self, request: web.Request) -> None:
        if not self._options.api_key:
            return
        scheme, _, key = request.headers.get("Authorization", "").partition(" ")
        given, wanted = (
            text.encode(errors="surrogateescape") for text in (key, self._options.api_key)
        )
        if scheme.lower() != "bearer" or not hmac.compare_digest(given, wanted):
            raise Refusal(401, "the API key is missing or wrong", code="invalid_api_key")

    async def _health(self, request: web.Request) -> web.Response:
        return web.json_response({"status": "ok", "open_requests": len(self._open)})

    async def _models(self, request: web.Request) -> web.Response:
        model = {
            "id": self._name,
            "object": "model",
            "created": self._started,
            "owned_by": "partita",
        }
        if "name" not in request.match_info:
            return web.json_response({"object": "list", "data": [model]})
        if request.match_info["name"] != self._name:
            raise Refusal(404, f"this server has only {self._name}", "model", "model_not_found")
        return web.json_response(model)

    async def _complete(self, http: web.Request) -> web.StreamResponse:
        ask = read_ask(await http.read(), is_chat="/chat/" in http.path)
        with self._place() as number:
            prompt = await asyncio.to_thread(self._tokens_of, ask)
            most = len(prompt) + ask.max_tokens if ask.max_tokens else self._runner.context
            ends = frozenset() if ask.ignores_eos else self._tokenizer.ends
            self.orders.put(Request(number, list(prompt), most, ask.sampling, ends))
            reply, pieces = Reply(ask, self._name), self._pieces(ask, number, prompt)
            if ask.streams:
                return await self._stream(http, ask, reply, pieces)
            texts, endings, usages = zip(*[piece async for piece in pieces], strict=True)
            return web.json_response(reply.with_text("".join(texts), endings[-1], usages[-1]))

    @contextlib.contextmanager
    def _place(self) -> Iterator[int]:
        """A place among the open requests. However the request ends, its slot is then freed."""
        if len(self._open) >= self._options.slots + self._options.queue:
            raise Refusal(429, f"{len(self._open)} requests are open already", code="queue_full")
        number = next(self._numbers)
        self._open[number] = _Inbox()
        try:
            yield number
        finally:
            del self._open[number]
            self.orders.put(number)

    def _tokens_of(self, ask: Ask) -> list[int]:
        param, prompt = "messages" if ask.is_chat else "prompt", ask.prompt
        try:
            if isinstance(prompt, str):
                tokens = self._tokenizer.encode(prompt)
            elif ask.is_chat:
                tokens = self._tokenizer.encode_chat(cast(list[Message], prompt))
            else:
                tokens = cast(list[int], prompt)
        except ValueError as error:
            raise Refusal(400, str(error), param) from None
        spare = ask.max_tokens or 1
        try:
            return check_tokens(self._runner, tokens, spare)
        except ValueError as error:
            code = "context_length_exceeded" if len(tokens) + spare > self._runner.context else None
            raise Refusal(400, str(error), param, code) from None

    async def _pieces(
        self, ask: Ask, number: int, prompt: list[int]
    ) -> AsyncIterator[tuple[str, str, Json]]:
        """Each piece of text, with why the answer ends there, if it does, and the usage so far."""
        stream = TextStream(self._tokenizer.decode, () if ask.is_chat else prompt, ask.stops)
        for count in itertools.count(1):
            made = await self._open[number].get()
            if isinstance(made, Refusal):
                raise made
            text = text_of(made, stream)
            ending = "stop" if stream.has_stopped else made.ending
            if text or ending:
                yield text, ending, usage_of(len(prompt), count, made.request.reused)
            if ending:
                return

    @staticmethod
    async def _stream(
        http: web.Request, ask: Ask, reply: Reply, pieces: AsyncIterator[tuple[str, str, Json]]
    ) -> web.StreamResponse:
        response = web.StreamResponse(
            headers={"Content-Type": "text/event-stream", "Cache-Control": "no-cache"}
        )
        with contextlib.suppress(ConnectionError):
            await response.prepare(http)
            try:
                async for text, ending, usage in pieces:
                    await response.write(_event(reply.with_text(text, ending)))
                    if ending and ask.streams_usage:
                        await response.write(_event(reply.with_usage(usage)))
                await response.write(_event("[DONE]"))
            except Refusal as refusal:
                await response.write(_event(refusal.body))
            await response.write_eof()
        return response
