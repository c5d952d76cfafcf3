"""Real servers on loopback that take alerts."""

import json
import socket
import ssl
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support.site import wait_for


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class Service:
    """Answers each request with the status and the JSON or bytes that `answer(path, document)` returns."""

    def __init__(self, answer, certificate=None):
        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                document = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "null")
                status, body = answer(self.path, document)
                body = body if isinstance(body, bytes) else json.dumps(body).encode()
                self.send_response(status)
                self.send_header("Content-Length", str(len(body)))
                self.end_headers()
                self.wfile.write(body)

            do_GET = do_POST

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(certificate)
            self._server.socket = context.wrap_socket(self._server.socket, server_side=True)
        threading.Thread(target=self._server.serve_forever, args=(0.05,), daemon=True).start()
        self.address = f"127.0.0.1:{self._server.server_port}"

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()


class Receiver:
    """Takes Apprise's JSON posts, and pings. Set `status` to refuse them, or clear `answering` to hang."""

    SECRET = "s3cr3t-t0ken"

    def __init__(self, listening=None):
        """On loopback, or on a socket that is `listening` already."""
        self.alerts, self.pings, self.requests = [], 0, 0
        self.status, self.answering = 200, threading.Event()
        self.answering.set()
        receiver = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                receiver.pings += 1
                self.answer(receiver.status)

            def do_POST(self):
                alert = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                # Read before the count rises, since a test may change them as soon as it does.
                status, answering = receiver.status, receiver.answering.is_set()
                receiver.requests += 1
                if not answering:
                    receiver.answering.wait()
                    return
                if status == 200:
                    receiver.alerts.append(alert)
                self.answer(status)

            def answer(self, status):
                self.send_response(status)
                self.end_headers()

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        if listening:
            self._server.socket.close()
            self._server.socket = listening
        threading.Thread(target=self._server.serve_forever, args=(0.05,), daemon=True).start()
        self.url = "json://{}:{}/{}".format(*self._server.socket.getsockname(), self.SECRET)
        self.ping_url = self.url.replace("json:", "http:")

    def titled(self, words):
        return [alert for alert in self.alerts if words in alert["title"]]

    def wait(self, words, times=1):
        return wait_for(lambda: self.titled(words)[times - 1 :], lambda: f"{words!r} x{times} in {self.alerts}")[0]

    def close(self):
        self.answering.set()
        self._server.shutdown()
        self._server.server_close()
