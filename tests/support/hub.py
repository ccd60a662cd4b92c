"""A hub on loopback, which serves folders as the real one serves repositories."""

import hashlib
import json
import re
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Hub(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.models, self.gated, self.requests = {}, set(), []
        self.url = f"http://127.0.0.1:{self.server_port}"

    def files(self, name):
        folder = self.models[name]
        return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}

    def commit(self, name):
        return hashlib.sha1(repr(sorted(self.files(name).items())).encode()).hexdigest()


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        hub, path = self.server, self.path.partition("?")[0]
        hub.requests.append((self.command, path))
        is_api, name, rest = re.fullmatch(r"(/api/models)?/([^/]+/?[^/]*)(.*)", path).groups()
        if name not in hub.models:
            return self.reply(404, b"", {"X-Error-Code": "RepoNotFound"})
        files, commit = hub.files(name), hub.commit(name)
        if rest.startswith("/revision/") and rest.removeprefix("/revision/") not in ("main", commit):
            return self.reply(404, b"", {"X-Error-Code": "RevisionNotFound"})
        if is_api and rest != "/auth-check":
            siblings = [{"rfilename": file, "size": len(data)} for file, data in files.items()]
            info = {"id": name, "sha": commit, "gated": name in hub.gated and "auto", "siblings": siblings}
            return self.reply(200, json.dumps(info).encode(), {})
        if name in hub.gated and not self.headers["Authorization"]:
            return self.reply(401, b"", {"X-Error-Code": "GatedRepo"})
        data = b"" if is_api else files[rest.split("/", 3)[3]]
        return self.reply(200, data, {"X-Repo-Commit": commit, "ETag": hashlib.sha1(data).hexdigest()})

    do_HEAD = do_GET  # noqa: N815

    def reply(self, status, data, headers):
        self.send_response(status)
        for name, value in {**headers, "Content-Length": str(len(data))}.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(data)

    def log_message(self, *arguments):
        pass


@contextmanager
def serving(monkeypatch, home):
    """This process and its children know no other hub, and have their cache in `home`."""
    from huggingface_hub import constants

    with Hub() as hub:
        threading.Thread(target=hub.serve_forever, args=[0.01], daemon=True).start()
        monkeypatch.setenv("HF_ENDPOINT", hub.url)
        monkeypatch.setenv("HF_HOME", str(home))
        monkeypatch.delenv("HF_TOKEN", raising=False)
        monkeypatch.setenv("HF_HUB_ETAG_TIMEOUT", "30")  # A plain socket refuses a very long one.
        monkeypatch.setattr(constants, "HF_HUB_ETAG_TIMEOUT", 30)
        template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, hub.url)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "ENDPOINT", hub.url)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(home / "hub"))
        monkeypatch.setattr(constants, "HF_TOKEN_PATH", str(home / "token"))
        yield hub
        hub.shutdown()
