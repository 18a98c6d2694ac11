"""`partita serve`. Before each step, rank 0 tells the others which requests have come and gone."""

import contextlib
import os
import queue
import signal
import socket
import threading
import time

from partita.llm._commands.options import Options
from partita.llm._commands.web import Order, Web
from partita.llm._root import NAP_SECONDS, from_root, on_root
from partita.llm._scheduler import SIZES, Scheduler


def _run_unbound(web: Web) -> None:
    """Rank 0 is bound to its cores, and this thread had better use any that is idle."""
    os.sched_setaffinity(0, os.sched_getaffinity(os.getppid()))
    web.run()


def _fail_requests_on_signals(web: Web) -> None:
    """mpirun sends SIGTERM when the job ends, also if it has lost a rank. The main thread may then
    wait in a collective, where no Python handler runs. So a thread of its own hears the signal."""
    hearing, telling = socket.socketpair()
    telling.setblocking(False)
    signal.set_wakeup_fd(telling.detach())
    for number in signal.SIGINT, signal.SIGTERM:
        signal.signal(number, lambda *_: None)

    def listen() -> None:
        number = hearing.recv(1)[0]
        web.fail("the server is ending: it was stopped, or has lost a rank")
        os._exit(128 + number)

    threading.Thread(target=listen, daemon=True).start()


def _news(web: Web, waits: bool) -> list[Order]:
    orders = []
    with contextlib.suppress(queue.Empty):
        orders.append(web.orders.get(waits, NAP_SECONDS))
        while True:
            orders.append(web.orders.get_nowait())
    return orders


def _work(scheduler: Scheduler, web: Web | None) -> None:
    while True:
        orders = from_root(_news(web, waits=not scheduler.is_busy) if web else [])
        for order in orders:
            if isinstance(order, int):
                scheduler.cancel(order)
            else:
                scheduler.add(order)
        if scheduler.is_busy:
            tokens = scheduler.step()
            if web and tokens:
                web.deliver(tokens)
        elif not web:
            time.sleep(NAP_SECONDS)


def main(options: Options) -> None:
    runner = options.runner(options.slots)
    webs: list[Web] = []
    on_root(lambda: webs.append(Web(options, runner)))
    runner.prepare(SIZES, samples=True)
    web = webs[0] if webs else None
    if web:
        _fail_requests_on_signals(web)
        threading.Thread(target=_run_unbound, args=(web,), daemon=True).start()
    try:
        _work(Scheduler(runner), web)
    except Exception as error:
        if web:
            web.fail(f"the server is ending: {error}")
        raise
