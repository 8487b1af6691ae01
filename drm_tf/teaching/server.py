"""The page's server. It answers only this machine, and only under a path that holds its token."""

import errno
import logging
import secrets
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

import flask
import msgspec
from werkzeug.serving import BaseWSGIServer, make_server

from data_prep.sources.answers.journal import FILE_NAME, Pool
from drm_tf.data.video import VideoError
from drm_tf.errors import UserError
from drm_tf.progress import LOGGER
from drm_tf.serving.outputs.ribbons import templates
from drm_tf.teaching import views
from drm_tf.teaching.playback import piece_of
from drm_tf.teaching.questions import Question
from drm_tf.teaching.results import Written
from drm_tf.teaching.study import Mark, Study

T = TypeVar("T")

LOOPBACK = "127.0.0.1"
MAX_REQUEST_BYTES, MAX_QUESTIONS = 10_000_000, 25
REFIT_POLL_SECONDS = 0.1
HEADERS = {
    "Cache-Control": "no-store",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}
POLICY = (
    "default-src 'none'; connect-src 'self'; media-src blob:; img-src data:; base-uri 'none'; "
    "form-action 'none'; frame-ancestors 'none'; script-src 'nonce-{0}'; style-src 'nonce-{0}'"
)


class Asking(msgspec.Struct):
    """A question as the page holds it. `pool` is an id."""

    video: str
    seconds: float
    tier: str
    pool: str | None = None


class Wanted(msgspec.Struct):
    count: int
    besides: list[Asking]
    tier: str = ""
    like: Asking | None = None


class Answer(msgspec.Struct):
    question: Asking
    label: str | None


class Edit(msgspec.Struct):
    """With a `stretch`, the spans are the model's, and she has checked them."""

    video: str
    tier: str
    spans: list[Mark]
    is_of_guess: bool = False
    stretch: tuple[float, float] | None = None


class Naming(msgspec.Struct):
    """With an `old` name, that class takes the first of the `names`."""

    tier: str
    names: list[str]
    old: str | None = None


class Teacher:
    """A study behind a page. It refits and writes in the background, so she never waits."""

    def __init__(self, study: Study) -> None:
        self.study, self.token = study, secrets.token_urlsafe(24)
        # Other users of a machine can read a command line, so a browser gets one that works once.
        self.tickets = {secrets.token_urlsafe(24)}
        self.app = flask.Flask(__name__, static_folder=None)
        self.app.config.update(
            TRUSTED_HOSTS=[LOOPBACK, "localhost"], MAX_CONTENT_LENGTH=MAX_REQUEST_BYTES
        )
        self._pools: dict[str, Pool] = {}
        self._stopping, self._writing = threading.Event(), threading.Lock()
        self._written: Written | None = None
        self._errors = {"learning": "", "writing": ""}
        self._route()

    def listen(self, port: int) -> BaseWSGIServer:
        """On a free port, if it is 0."""
        logging.getLogger("werkzeug").setLevel(logging.ERROR)  # Its log would show the token.
        server = make_server(LOOPBACK, port, self.app, threaded=True)
        threading.Thread(target=self._keep_learning, daemon=True).start()
        return server

    def stop(self) -> None:
        self._stopping.set()
        self.study.analysis.stop()

    def page(self) -> flask.Response:
        nonce, folder = secrets.token_urlsafe(16), Path(__file__).parent / "page"
        page = templates(folder).get_template("teach.html")
        text = page.render(nonce=nonce, folder=self.study.folder.name, file=FILE_NAME)
        headers = {"Content-Security-Policy": POLICY.format(nonce)}
        return flask.Response(text.encode(errors="replace"), headers=headers)

    def state(self) -> dict[str, Any]:
        writing = {"is_running": self._writing.locked(), "written": self._written}
        return views.state(self.study) | {"errors": self._errors, "writing": writing}

    def questions(self) -> list[Asking]:
        wanted = _body(Wanted)
        found = self.study.questions(
            min(wanted.count, MAX_QUESTIONS),
            tier=wanted.tier,
            like=self._question(wanted.like) if wanted.like else None,
            besides=map(self._question, wanted.besides),
            wait=False,
        )
        self._pools |= {each.pool.id: each.pool for each in found if each.pool}
        return [
            Asking(self.study.video(q.video).name, q.seconds, q.tier, q.pool.id if q.pool else None)
            for q in found
        ]

    def answer(self) -> str:
        given = _body(Answer)
        return self.study.answer(self._question(given.question), given.label)

    def edit(self) -> str:
        edit = _body(Edit)
        if edit.stretch:
            return self.study.check(edit.video, *edit.stretch, edit.spans, edit.tier)
        return self.study.mark(edit.video, edit.spans, edit.tier, keep=edit.is_of_guess)

    def name(self) -> str | None:
        naming = _body(Naming)
        if naming.old is not None:
            return self.study.rename(naming.old, "".join(naming.names[:1]), naming.tier)
        self.study.add_classes(naming.names, naming.tier)
        return None

    def undo(self) -> None:
        self.study.undo(_body(str))

    def piece(self) -> flask.Response:
        video, (start, seconds) = self._video(), map(_seconds, ("start", "seconds"))
        return flask.Response(piece_of(video, start, seconds), mimetype="video/mp4")

    def ribbons(self) -> dict[str, Any]:
        return views.recording(self.study, self._video(), "refit" in flask.request.args)

    def curve(self) -> Any:
        return self.study.curve(flask.request.args["tier"], wait=False)

    def write(self) -> None:
        def work() -> None:
            try:
                self._written = self._attempt("writing", self.study.write)
            finally:
                self._writing.release()

        if self._writing.acquire(blocking=False):
            self._written, self._errors["writing"] = None, ""
            threading.Thread(target=work, daemon=True).start()

    def _route(self) -> None:
        self.app.add_url_rule("/<token>/", "page", lambda token: self.page())
        reading = self.state, self.piece, self.ribbons, self.curve
        changing = self.questions, self.answer, self.edit, self.name, self.undo, self.write
        for method, actions in (("GET", reading), ("POST", changing)):
            for action in actions:
                name = action.__name__
                self.app.add_url_rule(f"/<token>/{name}", name, _as_view(action), methods=[method])
        self.app.before_request(self._guard)
        self.app.after_request(lambda response: response.headers.update(HEADERS) or response)

    def _guard(self) -> Any:
        """Flask has checked the host. Another site's page can't name this one as its origin."""
        request = flask.request
        if request.routing_exception and request.routing_exception.code == 400:  # type: ignore[attr-defined]
            raise request.routing_exception
        own, token = request.host_url.rstrip("/"), request.path.split("/")[1]
        if request.headers.get("Origin", own if request.method == "GET" else None) == own:
            if secrets.compare_digest(token.encode(), self.token.encode()):
                return None
            with suppress(KeyError):
                self.tickets.remove(token)
                return flask.redirect(f"/{self.token}/")
        return _refusal(403, "This address is not, or no longer, the one that drm teach printed.")

    def _question(self, asking: Asking) -> Question:
        video = self.study.video(asking.video).path
        return Question(video, asking.seconds, asking.tier, self._pools.get(asking.pool or ""))

    def _video(self) -> Path:
        return self.study.video(flask.request.args["video"]).path

    def _keep_learning(self) -> None:
        tried = None
        while not self._stopping.wait(REFIT_POLL_SECONDS):
            with suppress(UserError, OSError):  # The page's own requests report those.
                if (now := (self.study.labels, len(self.study.analysis.ready))) != tried:
                    tried = now
                    self._attempt("learning", lambda: self.study.refit(wait=False))

    def _attempt(self, kind: str, work: Callable[[], T]) -> T | None:
        """In the background, where an error can reach her only through the page."""
        try:
            found, self._errors[kind] = work(), ""
        except Exception as error:
            if not isinstance(error, UserError | OSError):
                LOGGER.exception("This is a fault in drm-tf.")
            found, self._errors[kind] = None, _explained(error)
        return found


def _as_view(action: Callable[[], Any]) -> Callable[[str], flask.Response]:
    def view(token: str) -> flask.Response:
        try:
            found = action()
        except (UserError, msgspec.DecodeError) as error:
            return _refusal(400, error.cause if isinstance(error, VideoError) else str(error))
        except OSError as error:
            return _refusal(507, _explained(error))
        if isinstance(found, flask.Response):
            return found
        return flask.Response(msgspec.json.encode(found, enc_hook=str), mimetype="application/json")

    return view


def _body(kind: type[T]) -> T:
    return msgspec.json.decode(flask.request.get_data(), type=kind)


def _seconds(name: str) -> float:
    if not 0 <= (seconds := flask.request.args.get(name, -1.0, float)) < 1e7:
        raise UserError(f"`{name}` must be a number of seconds.")
    return seconds


def _refusal(status: int, message: str) -> flask.Response:
    return flask.Response(message.encode(errors="replace"), status, mimetype="text/plain")


def _explained(error: Exception) -> str:
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
        return "The disk is full. Free some space."
    return str(error)
