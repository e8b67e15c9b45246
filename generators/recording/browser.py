"""A web client with cookies that sends exactly one request a call, so that a call is a goal."""

import base64
import json
from collections.abc import Mapping
from contextlib import closing
from contextvars import ContextVar
from http.client import HTTPConnection
from urllib.parse import quote, urlencode

from generators.recording.postgres import HOST

REQUEST_TAG: ContextVar[str] = ContextVar("request_tag", default="")
"""What this thread's requests carry in the header X-Request-Tag."""


class Browser:
    def __init__(self, port: int, login: tuple[str, str] | None = None) -> None:
        self.cookies: dict[str, str] = {}
        self._port = port
        self._headers = {}
        if login:
            self._headers["Authorization"] = "Basic " + base64.b64encode(":".join(login).encode()).decode()

    def get(self, path: str, **query: object) -> str:
        return self._request("GET", quote(path) + (f"?{urlencode(query)}" if query else ""), None, {})

    def submit(self, path: str, form: Mapping[str, object]) -> str:
        return self._request("POST", path, urlencode(form), {"Content-Type": "application/x-www-form-urlencoded"})

    def send(self, method: str, path: str, document: object = None) -> str:
        body = None if document is None else json.dumps(document)
        return self._request(method, path, body, {"Content-Type": "application/json"})

    def _request(self, method: str, path: str, body: str | None, headers: dict[str, str]) -> str:
        cookies = "; ".join(f"{name}={value}" for name, value in self.cookies.items())
        headers = self._headers | headers | {"Cookie": cookies, "Connection": "close"}
        if tag := REQUEST_TAG.get():
            headers["X-Request-Tag"] = tag
        with closing(HTTPConnection(HOST, self._port, timeout=120)) as connection:
            connection.request(method, path, body, headers)
            with connection.sock.dup() as same_socket:
                response = connection.getresponse()
                text = response.read().decode(errors="replace")
                # Servers go on querying after they have answered. They are done when they hang up.
                same_socket.recv(1)
        if response.status >= 400:
            raise RuntimeError(f"{method} {path} gave {response.status}: {text[:500]}")
        for cookie in response.headers.get_all("Set-Cookie", []):
            name, _, value = cookie.split(";")[0].partition("=")
            self.cookies[name] = value
        return text
