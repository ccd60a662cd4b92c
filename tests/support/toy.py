"""A made-up language pair that a very small model learns in seconds, and the real command to run on it."""

import json
import os
import random
import sqlite3
import subprocess
import sys
import time
from contextlib import closing, suppress
from dataclasses import dataclass, field
from pathlib import Path
from textwrap import dedent, indent

import psutil

NOUNS = {"dog": "hund", "cat": "katze", "bird": "vogel", "fish": "fisch", "horse": "pferd", "child": "kind"}
ADJECTIVES = {"red": "rot", "old": "alt", "small": "klein", "wild": "wild", "tired": "müde", "good": "gut"}
VERBS = {"sees": "sieht", "finds": "findet", "likes": "mag", "hears": "hört", "follows": "folgt"}

HEAD = """\
name: toy
data:
  languages: [en, de]
  train: {source: train.en, target: train.de}
  dev: {source: dev.en, target: dev.de}
  test: {source: test.en, target: test.de}
  corpora:
    more: {monolingual: more.de}
    synthetic: {monolingual: more.de, translated_by: reverse}
  vocabulary: {size: 340}
defaults:
  train: {encoder_layers: 1, decoder_layers: 1, width: 32, heads: 2, feed_forward: 64, updates: 60, batch_tokens: 300}
systems:
"""


def pairs(count):
    """Distinct pairs. The adjective follows its noun in the target."""
    generator, found = random.Random(0), {}
    while len(found) < count:
        a, b = generator.choices(list(ADJECTIVES), k=2)
        n, m = generator.choices(list(NOUNS), k=2)
        verb = generator.choice(list(VERBS))
        target = f"Ein {NOUNS[n]} {ADJECTIVES[a]} {VERBS[verb]} ein {NOUNS[m]} {ADJECTIVES[b]}."
        found[f"A {a} {n} {verb} a {b} {m}."] = target
    return list(found.items())


def wait_for(condition, seconds=180, pause=0.05):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "Waited in vain."
        time.sleep(pause)
    return result


def guarded_environment(log):
    """With the log's path as a mark, by which every process that comes of it can be found."""
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(("RAY_", "MLFLOW_"))}
    return inherited | {
        "PYTHONPATH": str(Path(__file__).parent / "guard"),
        "TUTTI_TEST_NETWORK_LOG": str(log),
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "SPT_NOENV": "1",  # Ray's workers would write their titles over the environment, and so over the mark.
    }


def marked_processes(log):
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.environ().get("TUTTI_TEST_NETWORK_LOG") == str(log):
                found.append(process)
    return found


@dataclass
class Toy:
    folder: Path
    environment: dict = field(default_factory=dict)

    @classmethod
    def create(cls, folder, systems):
        text = pairs(700)
        for name, part in {
            "train": text[:600],
            "dev": text[600:630],
            "test": text[630:660],
            "more": text[660:],
        }.items():
            for side, language in enumerate(("en", "de")):
                (folder / f"{name}.{language}").write_text("".join(f"{pair[side]}\n" for pair in part))
        toy = cls(folder, guarded_environment(folder / "network.log"))
        toy.set_systems(systems)
        return toy

    @property
    def file(self):
        return self.folder / "experiments.yaml"

    @property
    def store(self):
        return self.folder / ".tutti"

    def set_systems(self, systems):
        self.file.write_text(HEAD + indent(dedent(systems).strip(), "  ") + "\n")

    def start(self, *arguments, **options):
        command = [Path(sys.executable).with_name("tutti"), *arguments]
        streams = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return subprocess.Popen(command, cwd=self.folder, env=self.environment, text=True, **streams | options)

    def tutti(self, *arguments, stdin="", status=0):
        process = self.start(*arguments)
        stdout, stderr = process.communicate(stdin, timeout=600)
        assert process.returncode == status, stderr
        return subprocess.CompletedProcess(arguments, status, stdout, stderr)

    def report(self, *arguments):
        return json.loads(self.tutti("report", "--json", *arguments).stdout)

    def mlflow(self, query):
        with closing(sqlite3.connect(self.store / "mlflow.db")) as database:
            return database.execute(query).fetchall()

    def processes(self):
        return marked_processes(self.folder / "network.log")

    def blocked(self):
        return [line for line in (self.folder / "network.log").read_text().splitlines() if line.startswith("blocked")]
