"""A language model behind an OpenAI-compatible `/completions`."""

import os
from base64 import b64encode
from typing import Any
from urllib.parse import unquote, urlsplit

import requests
import tenacity

from faithfulness_tests.explainers.opaque import Opaque
from faithfulness_tests.problems import BadInput, TooLong
from faithfulness_tests.words import without_secrets

KEY = "FAITHFULNESS_API_KEY"
PASSING = (408, 409, 425, 429, 500, 502, 503, 504, 529)  # statuses that may not come again
TOO_LONG = ("context length", "context window", "context size", "too long", "maximum context", "max_model_len")
CONNECTING = 10  # seconds
FIRST_WAIT = 1.0
LONGEST_WAIT = 60


class Busy(RuntimeError):
    """The server gave no usable reply, and may give one later. It may say after how many `seconds`."""

    seconds = 0.0


class Refused(RuntimeError):
    """The server won't answer this request."""


class Endpoint(Opaque):
    """`url` ends in /v1 on most servers, and `model` is the name that it is served under.

    `at_once` is the number of requests that each worker has open, and `timeout` the seconds that one may take.
    """

    kind = "A served model"

    def __init__(self, url: str, model: str, *, at_once: int = 4, timeout: float = 300) -> None:
        super().__init__()
        parts = urlsplit(url) if isinstance(url, str) else None
        if not parts or parts.scheme not in ("http", "https") or not parts.hostname:
            raise BadInput(f"The endpoint {without_secrets(str(url))} is no URL. Write http://localhost:8000/v1.")
        if not isinstance(model, str) or not model:
            raise BadInput("An Endpoint needs the name that its model is served under, as text.")
        if not isinstance(at_once, int) or at_once < 1 or not timeout > 0:
            raise BadInput("An Endpoint's `at_once` must be a whole number, and its `timeout` a number, both over 0.")
        path = parts.path.rstrip("/").removesuffix("/completions").removesuffix("/chat")
        self.url = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{path}"  # which is safe to show
        self.model = model
        self.at_once = at_once
        self.timeout = timeout
        self._query = parts.query
        self._login = f"{unquote(parts.username)}:{unquote(parts.password or '')}" if parts.username else ""

    @property
    def __fingerprint__(self) -> object:
        """A probe tells which model answers. Its address may change."""
        return self.model

    def extra_repr(self) -> str:
        return f"{self.url!r}, {self.model!r}"

    def completion(self, request: dict[str, Any], attempts: int) -> dict[str, Any]:
        """Return the reply to one request. It is asked again, ever later, while the server is busy."""
        backing_off = tenacity.wait_random_exponential(FIRST_WAIT, LONGEST_WAIT, min=FIRST_WAIT / 2)

        def wait(state: Any) -> float:
            return max(backing_off(state), min(state.outcome.exception().seconds, LONGEST_WAIT))

        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception_type(Busy),
            stop=tenacity.stop_after_attempt(attempts),
            wait=wait,
            reraise=True,
        )
        return retrying(self._asked, {"model": self.model} | request)

    def _asked(self, request: dict[str, Any]) -> dict[str, Any]:
        """A redirect isn't followed, since it would take the prompt and the key elsewhere."""
        try:
            response = requests.post(
                f"{self.url}/completions",
                params=self._query,
                json=request,
                auth=self._authorised,
                timeout=(CONNECTING, self.timeout),
                allow_redirects=False,
            )
        except requests.RequestException as error:  # whose text may hold the whole URL
            raise Busy(f"{self.url} gave no whole reply ({type(error).__name__})") from None
        if response.status_code == 200:
            return self._parsed(response)
        said = f"{self.url} answered {response.status_code}: {' '.join(self._redacted(response.text).split())[:300]}"
        if response.status_code == 413 or any(phrase in response.text.lower() for phrase in TOO_LONG):
            raise TooLong(said)
        if response.status_code not in PASSING:
            hint = f" Set {KEY} to its key." if response.status_code in (401, 403) else ""
            raise Refused(said + hint)
        busy = Busy(said)
        wait = response.headers.get("Retry-After", "")
        busy.seconds = float(wait) if wait.isdecimal() else 0.0
        raise busy

    def _parsed(self, response: requests.Response) -> dict[str, Any]:
        try:
            reply = response.json()
            reply["choices"][0].get("text")
        except (ValueError, LookupError, TypeError, AttributeError):
            raise Busy(f"{self.url} gave a reply that is cut, or is no completion") from None
        return reply

    def _authorised(self, request: Any) -> Any:
        """Being given as `auth`, it also keeps the client from sending what .netrc holds for another service."""
        if key := os.environ.get(KEY, "").strip():
            request.headers["Authorization"] = f"Bearer {key}"
        elif self._login:
            request.headers["Authorization"] = f"Basic {b64encode(self._login.encode()).decode()}"
        return request

    def _redacted(self, text: str) -> str:
        """A server may quote a key that it refuses."""
        user, _, password = self._login.partition(":")
        in_the_query = [part.partition("=")[2] for part in self._query.split("&")]
        encoded = b64encode(self._login.encode()).decode()
        for secret in filter(None, [os.environ.get(KEY, "").strip(), encoded, password or user, *in_the_query]):
            text = text.replace(secret, "…")
        return text
