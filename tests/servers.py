"""A client of a real server on loopback."""

import threading
from contextlib import contextmanager

import httpx2

from ser_plugins.serving.app import create_app
from ser_plugins.serving.limits import Limits
from ser_plugins.serving.server import listen, make_server, url_of


@contextmanager
def serving(model, token=None, **limits):
    with listen("127.0.0.1", 0, token) as listener:
        server = make_server(create_app(model, Limits(**limits), token))
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            with httpx2.Client(base_url=url_of(listener), timeout=60, trust_env=False) as client:
                yield client
        finally:
            server.should_exit = True
            thread.join()
