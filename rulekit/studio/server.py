"""The studio's routes. Only this computer's user, who was given the address, can reach them."""

import secrets
from importlib import resources
from typing import Any

import flask
from waitress.server import create_server
from werkzeug.exceptions import HTTPException

from rulekit._utils.language import _, use_language
from rulekit._utils.validation import validated
from rulekit._utils.values import printable
from rulekit.analysis.editor import TreeEditor
from rulekit.errors import RulekitError
from rulekit.export import palette
from rulekit.model.risk import DECISIONS
from rulekit.studio import book_view, panel_view
from rulekit.studio.forms import Form, StepForm
from rulekit.studio.session import Session, StaleError
from rulekit.text.edits import target_titles
from rulekit.text.wording import decision_word

Answer = dict[str, Any]

HOST = "127.0.0.1"
_MOST_BYTES = 2_000_000
_THREADS = 12  # requests queue for the editor, and progress must still be answered
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; base-uri 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}
# A saved report has scripts of its own, which get no access to the studio.
_SAVED_FILE_POLICY = "sandbox allow-scripts allow-modals allow-downloads"


class Server:
    """Listens as soon as it is made, at `url`. Port 0 takes any free one."""

    def __init__(self, session: Session, port: int) -> None:
        token = secrets.token_urlsafe(24)
        self._server: Any
        try:
            self._server = create_server(
                make_app(session, token),
                host=HOST,
                port=port,
                threads=_THREADS,
                max_request_body_size=_MOST_BYTES,
            )
        except OSError as error:
            raise RulekitError(
                f"Cannot listen on port {port} ({error.strerror}). Choose another, or drop --port."
            ) from error
        # A cookie would be sent to every other port of this computer, so the token is in the path.
        self.url = f"http://{HOST}:{self._server.effective_port}/{token}/"

    def run(self) -> None:
        """Serve until Ctrl-C."""
        try:
            self._server.run()
        finally:
            self._server.close()


def make_app(session: Session, token: str) -> flask.Flask:
    app = flask.Flask(__name__, static_url_path=f"/{token}/static")
    app.register_blueprint(_routes(session), url_prefix=f"/{token}")

    @app.before_request
    def refuse_strangers() -> None:
        request = flask.request
        # Another site could point its own name at this address, or post here from its own page.
        port = request.environ["SERVER_PORT"]
        hosts = [name if port == "80" else f"{name}:{port}" for name in (HOST, "localhost")]
        own_origin = f"http://{request.host}"
        origin = request.origin or (own_origin if request.method in ("GET", "HEAD") else None)
        given = request.path.split("/")[1]
        has_token = secrets.compare_digest(given.encode(errors="replace"), token.encode())
        if request.headers.get("Host") not in hosts or origin != own_origin or not has_token:
            flask.abort(403, "Open the address that rulekit studio printed when it last started.")

    @app.after_request
    def add_headers(response: flask.Response) -> flask.Response:
        for name, value in _HEADERS.items():
            response.headers.setdefault(name, value)
        if flask.request.path.endswith(".js"):  # the Windows registry may call it plain text
            response.mimetype = "text/javascript"
        return response

    @app.errorhandler(RulekitError)
    def refuse(error: RulekitError) -> tuple[Answer, int]:
        return {"error": str(error)}, 409 if isinstance(error, StaleError) else 400

    @app.errorhandler(HTTPException)
    def fail(error: HTTPException) -> tuple[Answer | str, int]:
        text = error.description or error.name
        if error.code == 500:
            text = "This failed through a fault in rulekit. The terminal has the details."
        return {"error": text} if "/api/" in flask.request.path else text, error.code or 500

    return app


def _routes(session: Session) -> flask.Blueprint:
    routes = flask.Blueprint("studio", __name__)

    @routes.get("/")
    def page() -> str:
        source = (resources.files(__package__) / "page.html.j2").read_text("utf-8")
        start = session.editor.start
        with use_language(start.lang):
            html = flask.render_template_string(
                source,
                _=_,
                lang=start.lang,
                title=session.title,
                subtitle=book_view.subtitle(start),
                has_test=len(session.tables) > 1,
                decisions={decision: decision_word(decision) for decision in DECISIONS},
                targets=target_titles(),
                example=panel_view.example_rule(start),
            )
        return printable(html)

    @routes.get("/palette.css")
    def colours() -> flask.Response:
        named = {name.lower(): getattr(palette, name) for name in ("INK", "MUTED", "LINE", "PAPER")}
        for decision in DECISIONS:
            named[decision] = palette.STRONG[decision]
            named[f"{decision}-tint"] = palette.tint(decision)
        declarations = " ".join(f"--{name}: {colour};" for name, colour in named.items())
        return flask.Response(f":root {{ {declarations} }}", mimetype="text/css")

    @routes.get("/files/<name>")
    def saved_file(name: str) -> flask.Response:
        if name not in session.files:
            flask.abort(404)
        response = flask.send_from_directory(session.folder.absolute(), name)
        response.headers["Content-Security-Policy"] = _SAVED_FILE_POLICY
        return response

    @routes.get("/api/status")
    def status() -> Answer:
        """This does not wait for the editor, so it can tell of a long step while that runs."""
        return {
            "revision": session.revision,
            "isSaved": session.is_saved,
            "progress": session.progress,
        }

    @routes.get("/api/book")
    def book() -> Answer:
        with session.working():
            return book_view.page_state(session)

    @routes.post("/api/<route>")
    def answer(route: str) -> Answer:
        shape = StepForm if route in ("preview", "step") else Form
        form = validated(shape, flask.request.get_json(), "field")
        with session.working(form.revision):
            if form.node >= len(session.editor.book.tree):
                raise RulekitError(f"There is no node {form.node}.")
            return _answer(session, route, form)

    return routes


def _answer(session: Session, route: str, form: Form) -> Answer:
    """A question gets a part of the panel. A change gets the whole book, and a message."""
    editor = session.editor
    match route, form:
        case "candidates", Form():
            return panel_view.candidates(editor, form.node)
        case "column", Form():
            return panel_view.distribution(editor, form.node, form.column_in(editor.book))
        case "preview", StepForm() as draft:
            return panel_view.preview(editor, draft)
        case "policy", Form():
            return panel_view.rule_hits(session, form.when)
        case "brief", Form():
            return panel_view.brief(editor.book)
        case "step", StepForm() as draft:
            message = book_view.describe_change(session.change(draft.make))
        case "undo", Form():
            message = {"text": session.change(TreeEditor.undo).text}
        case "redo", Form():
            message = book_view.describe_change(session.change(TreeEditor.redo))
        case "save", Form():
            text = _("Saved in {folder}", folder=session.folder.absolute())
            message = {"text": text, "flags": session.save_outputs(), "links": session.files}
        case _:
            flask.abort(404)
    return {"book": book_view.page_state(session), "message": message}
