"""`python -m tests.formats.make NAME` keeps what this Tutti stores as NAME.tar.xz. Run it once for each new format."""

import json
import shutil
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.support.toy import Toy

SYSTEMS = """
base:     {kind: train, width: 16, heads: 1, feed_forward: 32, updates: 100, keep_checkpoints: 2}
rnn:      {kind: train, architecture: rnnsearch, width: 8, direction: right-to-left, keep_checkpoints: 0}
averaged: {kind: average, of: base, last: 2}
ngrams:   {kind: ngram-lm, order: 2}
words:    {kind: smt}
sweep:    {kind: ensemble, of: [base, averaged], search: {trials: 2, space: {decode.beam: [2, 3]}}}
final:    {kind: rerank, of: sweep, candidates: 4, trials: 20, features: [rnn, ngrams, words, mbr, length]}
"""


def outputs(toy):
    """By file name, what each stored thing gives."""
    source = (toy.folder / "test.en").read_text()
    systems = json.loads(toy.tutti("report", "--json").stdout)["systems"]
    scored = {name: system for name, system in systems.items() if "test" in system.get("sets", ())}
    return {
        "from-store.de": toy.tutti("translate", "final", stdin=source).stdout,
        "from-export.de": toy.tutti("translate", "exported/", stdin=source).stdout,
        "from-weights.de": toy.tutti("rerank", "dev.nbest", "--weights", "weights.json").stdout,
        "scores.txt": "".join(f"{name} {each['sets']['test']['bleu']:.2f}\n" for name, each in sorted(scored.items())),
    }


def make(folder):
    toy = Toy.create(folder, SYSTEMS)
    toy.tutti("run")
    toy.tutti("export", "final", "exported")
    lists = toy.tutti("translate", "base", "--nbest", "4", stdin=(folder / "dev.en").read_text())
    (folder / "dev.nbest").write_text(lists.stdout)
    toy.tutti("tune", "dev.nbest", "--reference", "dev.de", "--language", "de", "--output", "weights.json")
    (folder / "expected").mkdir()
    for name, text in outputs(toy).items():
        (folder / "expected" / name).write_text(text)
    (folder / "network.log").unlink(missing_ok=True)


if __name__ == "__main__":
    with TemporaryDirectory() as temporary:
        make(Path(temporary))
        shutil.make_archive(str(Path(__file__).with_name(sys.argv[1])), "xztar", temporary)
