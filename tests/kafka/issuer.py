"""Sources of tokens that the local broker takes: an OAuth endpoint on loopback, and a file."""

import base64
import json
import ssl
import threading
import uuid
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote_plus

from deploy.broker import LocalKafka

CLIENT = ["the:client", "hunter2 +%"]


class Issuer(ThreadingHTTPServer):
    def __init__(self, certificates, life_s):
        super().__init__(("127.0.0.1", 0), Handler)
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(certificates.broker)
        self.socket = context.wrap_socket(self.socket, server_side=True)
        self.life_s = life_s
        self.forms, self.logins = [], []
        self.fault = None  # (status, body) to answer with
        self.settings = {
            "sasl": "oauthbearer",
            # Tokens are kept by their settings, and a later test may be given this port.
            "sasl_token_url": f"https://127.0.0.1:{self.server_port}/{uuid.uuid4()}",
            "sasl_token_ca": str(certificates.ca),
            "sasl_username": CLIENT[0],
            "sasl_password": CLIENT[1],
        }
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        issuer = self.server
        issuer.forms.append(parse_qs(self.rfile.read(int(self.headers["Content-Length"])).decode()))
        login = base64.b64decode(self.headers["Authorization"].removeprefix("Basic ")).decode()
        issuer.logins.append(login)
        answer = 200, {"access_token": LocalKafka.token(issuer.life_s), "expires_in": issuer.life_s}
        if [unquote_plus(part) for part in login.split(":")] != CLIENT:
            answer = 401, {"error": "invalid_client", "error_description": login}
        status, body = issuer.fault or answer
        content = json.dumps(body).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *_):
        pass


@contextmanager
def rotating(path, life_s):
    """Keeps a young token in the file, replacing it whole as a sidecar would."""
    done = threading.Event()

    def write():
        path.with_suffix(".new").write_text(LocalKafka.token(life_s))
        path.with_suffix(".new").replace(path)

    def keep_writing():
        while not done.wait(life_s / 5):
            write()

    write()
    thread = threading.Thread(target=keep_writing)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()
