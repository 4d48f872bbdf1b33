"""These stand in for GitHub. They run an action's or a job's steps, and serve comments on loopback."""

import json
import os
import re
import subprocess
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

BOT = {"login": "github-actions[bot]"}


def git(*arguments, cwd):
    author = ["-c", "user.name=test", "-c", "user.email=test@example.org"]
    done = subprocess.run(["git", *author, *arguments], cwd=cwd, capture_output=True, text=True, check=True)
    return done.stdout.strip()


def evaluate(text, context):
    """Fill in expressions made of names from `context`, texts, `==`, `&&`, `||` and `!cancelled()`."""

    def value(expression):
        python = expression.replace("!cancelled()", "True").replace("&&", "and").replace("||", "or")
        return eval(re.sub(r"\b[a-z]+(\.\w+)+", lambda name: repr(context.get(name[0], "")), python))

    return re.sub(r"\$\{\{(.*?)\}\}", lambda found: str(value(found[1]) or ""), str(text))


def run_steps(steps, cwd, context, variables):
    """Return the first failure's exit status, all that was printed, and the inputs of each action called."""
    status, log, called, context = 0, "", {}, dict(context)
    outputs = context["runner.temp"] + "/outputs"
    for step in steps:
        if not (evaluate(step["if"], context) if "if" in step else status == 0):
            continue
        if "uses" in step:
            called[step["uses"].partition("@")[0]] = {
                name: evaluate(x, context) for name, x in step.get("with", {}).items()
            }
            continue
        assert "${{" not in step["run"]
        own = {name: evaluate(x, context) for name, x in step.get("env", {}).items()}
        with Path(outputs).open("w+") as file:
            done = subprocess.run(
                ["bash", "-eo", "pipefail", "-c", step["run"]],
                cwd=cwd,
                env=os.environ | variables | own | {"GITHUB_OUTPUT": outputs},
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                text=True,
            )
            for name, _, x in (line.rstrip().partition("=") for line in file):
                context[f"steps.{step['id']}.outputs.{name}"] = x
        status, log = status or done.returncode, log + done.stdout
    return status, log, called


class _Comments(BaseHTTPRequestHandler):
    def answer(self):
        api, address = self.server, urlsplit(self.path)
        route = self.command, address.path.removeprefix("/repos/some/project/")
        sent = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "{}")
        status, reply = 200, {}
        if self.headers["Authorization"] != "Bearer token" or (api.read_only and self.command != "GET"):
            status = 403
        elif route == ("GET", "pulls/7"):
            reply = {"head": {"sha": api.head}}
        elif route == ("GET", "issues/7/comments"):
            size, page = (int(parse_qs(address.query)[name][0]) for name in ("per_page", "page"))
            reply = [each | {"id": i} for i, each in enumerate(api.comments)][(page - 1) * size : page * size]
        elif route == ("POST", "issues/7/comments"):
            api.comments.append(sent | {"user": BOT})
        elif route[0] == "PATCH" and route[1].startswith("issues/comments/"):
            api.comments[int(route[1].rpartition("/")[2])].update(sent)
        else:
            status = 404
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(reply).encode())

    do_GET = do_POST = do_PATCH = answer

    def log_message(self, *_):
        pass


@contextmanager
def comment_api():
    """Serve pull request 7 of some/project."""
    with HTTPServer(("127.0.0.1", 0), _Comments) as server:
        server.comments, server.read_only, server.head = [], False, ""
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()
