"""A studio for a test: behind Flask's test client, or as the real command in its own process."""

import contextlib
import subprocess
import sys

from tables import EXAMPLE

from rulekit.studio.server import make_app
from rulekit.studio.session import Session

FLAGS = {"data": EXAMPLE, "target": "Status", "bad": "bad", "exclude": ["Marital"]}
ARGUMENTS = [EXAMPLE, "--target", "Status", "--bad", "bad", "--exclude", "Marital"]
TOKEN = "the-token"
ORIGIN = "http://127.0.0.1:8123"


class Client:
    """Asks as the page does, with no socket."""

    def __init__(self, out, *, config=None, source=None, fresh=False, **flags):
        usual = {"data": EXAMPLE} if source else {} if config else FLAGS
        self.session = Session(
            {**usual, "out": out, **flags}, config=config, source=source, fresh=fresh, force=False
        )
        self.editor = self.session.editor
        self.http = make_app(self.session, TOKEN).test_client()

    def get(self, path, **options):
        return self.http.get(f"/{TOKEN}/{path}", base_url=ORIGIN, **options)

    def post(self, route, headers=None, **form):
        return self.http.post(
            f"/{TOKEN}/api/{route}",
            base_url=ORIGIN,
            headers={"Origin": ORIGIN} if headers is None else headers,
            json={"revision": self.session.revision, **form},
        )

    def ask(self, route, **form):
        response = self.post(route, **form)
        assert response.status_code == 200, response.json
        return response.json

    def step(self, action, node, **form):
        return self.ask("step", action=action, node=node, **form)


@contextlib.contextmanager
def running(*arguments):
    """Yield the address that the command prints, and then kill it, as a crash would."""
    command = [sys.executable, "-m", "rulekit", "studio", "--no-browser", *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, encoding="utf-8") as process:
        try:
            url = process.stdout.readline().strip()
            assert url.startswith("http://127.0.0.1:")
            yield url
        finally:
            process.kill()
