"""DMN and PMML engines behind one face: `answers` gives a row for each applicant."""

import http.client
import json
import os
import shutil
import socket
import subprocess
from importlib.util import find_spec
from pathlib import Path

import pandas as pd
from engines import Server, program, require

from rulekit import export
from rulekit.export.deploy.dmn import takes_one_context


def records(applicants):
    cells = applicants.astype(object).where(applicants.notna(), None)
    return cells.to_dict("records") or [{}] * len(applicants)


def records_with_nan(applicants):
    """In every other row, a blank number is NaN and not null."""
    rows = records(applicants)
    for row in rows[::2]:
        row |= {n: float("nan") for n in row if row[n] is None and applicants[n].dtype == float}
    return rows


def dmn_contexts(book, applicants):
    rows = records(applicants)
    return [{"applicant": each} for each in rows] if takes_one_context(book.plan) else rows


def node_modules():
    folder = os.environ.get("RULEKIT_NODE_MODULES")
    return Path(require(folder, "dmn-moddle and @bpmn-io/feelin in RULEKIT_NODE_MODULES"))


class Feelin:
    def __init__(self, folder):
        (folder / "node_modules").symlink_to(node_modules())
        script = shutil.copy(Path(__file__).parent / "agreement/run_dmn.mjs", folder)
        self._path = folder / "book.dmn"
        self._command = [program("node"), script, self._path]

    def answers(self, book, applicants):
        self._path.unlink(missing_ok=True)
        export.to_dmn(book, self._path)
        rows = json.dumps(dmn_contexts(book, applicants))
        done = subprocess.run(self._command, input=rows, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return pd.DataFrame(json.loads(done.stdout))

    def close(self):
        pass


class Drools:
    """Drools as KIE's JIT executor, a web service that takes the model with each request."""

    def __init__(self, folder):
        path = require(os.environ.get("RULEKIT_DROOLS"), "KIE's jitexecutor in RULEKIT_DROOLS")
        with socket.create_server(("127.0.0.1", 0)) as free:
            self._address = host, port = free.getsockname()
        command = [path, f"-Dquarkus.http.host={host}", f"-Dquarkus.http.port={port}"]
        self._server = Server(command, folder, socket.AF_INET, self._address)
        self._path = folder / "book.dmn"

    def answers(self, book, applicants):
        """Any message fails the test, since a caller might take a warning for a failure."""
        model, answers = self._model(book), []
        for context in dmn_contexts(book, applicants):
            request = json.dumps({"model": model, "context": context})
            result = self._post("dmnresult", request, "application/json")
            assert result["messages"] == [], context
            answers.append(result["dmnContext"]["answer"])
        return pd.DataFrame(answers)

    def validate(self, book):
        return self._post("validate", self._model(book), "application/xml")

    def _model(self, book):
        self._path.unlink(missing_ok=True)
        export.to_dmn(book, self._path)
        return self._path.read_text("utf-8")

    def _post(self, route, body, media_type):
        connection = http.client.HTTPConnection(*self._address, timeout=120)
        try:
            headers = {"Content-Type": f"{media_type}; charset=utf-8"}
            connection.request("POST", f"/jitdmn/{route}", body.encode(), headers)
            response = connection.getresponse()
            text = response.read().decode()
        finally:
            connection.close()
        assert response.status == 200, text
        return json.loads(text)

    def close(self):
        self._server.stop()


class Jpmml:
    def __init__(self, folder):
        require(find_spec("jpmml_evaluator") and shutil.which("java"), "jpmml-evaluator and Java")
        from jpmml_evaluator.py4j import Py4JBackend

        self._backend, self._path = Py4JBackend(), folder / "book.pmml"

    def answers(self, book, applicants):
        from jpmml_evaluator import make_evaluator

        self._path.unlink(missing_ok=True)
        export.to_pmml(book, self._path)
        evaluator = make_evaluator(str(self._path), backend=self._backend).verify()
        rows = records_with_nan(applicants)
        return pd.DataFrame(evaluator.evaluate(row, nan_as_missing=False) for row in rows)

    def close(self):
        self._backend.gateway.shutdown()
        self._backend.gateway.java_process.kill()


class Pypmml:
    def __init__(self, folder):
        require(find_spec("pypmml") and shutil.which("java"), "pypmml and Java")
        self._path = folder / "book.pmml"

    def answers(self, book, applicants):
        """A dict for each row: pypmml rounds a DataFrame, and reads a list's None as False."""
        from pypmml import Model

        self._path.unlink(missing_ok=True)
        export.to_pmml(book, self._path)
        model = Model.load(str(self._path))
        answers = [model.predict(row) for row in records_with_nan(applicants)]
        names = list(answers[0])  # once, since each step over a Java map is a call to Java
        return pd.DataFrame({name: answer.get(name) for name in names} for answer in answers)

    def close(self):
        from pypmml import Model

        Model.close()


def start(name, folder):
    return {"feelin": Feelin, "drools": Drools, "jpmml": Jpmml, "pypmml": Pypmml}[name](folder)
