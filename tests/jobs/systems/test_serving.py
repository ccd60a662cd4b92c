import re
import shutil
import subprocess
import sys
from contextlib import chdir
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

import tutti
from tests.jobs.shipping.test_handling import assert_intact
from tests.support.untrained import SOURCES, TARGETS, favour, make_member
from tutti.jobs.data.settings import VocabularySettings
from tutti.jobs.data.vocabulary import EOS, Vocabulary
from tutti.jobs.decoding.scoring import Scorer
from tutti.jobs.decoding.settings import DecodeSettings
from tutti.jobs.decoding.specs import Decoder
from tutti.jobs.errors import InputError, JobError
from tutti.jobs.systems.export import export
from tutti.jobs.systems.serving import weights
from tutti.jobs.systems.serving.card import Origin
from tutti.jobs.systems.serving.export import export_ctranslate2
from tutti.orchestrator.cli import app

ORIGIN = Origin("toy", dev_sources=SOURCES)


def run(command):
    return CliRunner().invoke(app, command.split(), catch_exceptions=False)


def saved(folder, beam=1, **options):
    (folder / "member").mkdir()
    favour(make_member(**options), EOS, 0.3).save(folder / "member")
    return Decoder(members=(folder / "member",), decode=DecodeSettings(beam=beam, length_penalty=0.7))


@pytest.mark.parametrize(
    ("direction", "vocabulary"),
    [
        ("left-to-right", {}),
        ("right-to-left", {"joint": False, "lowercase": "source"}),
        ("target-to-source", {"joint": False, "moses": True}),
    ],
)
def test_the_folder_and_its_cards_script_translate_as_the_member_does(tmp_path, direction, vocabulary):
    learnt = Vocabulary.learn(SOURCES * 5, TARGETS * 5, ("en", "de"), VocabularySettings(size=300, **vocabulary))
    spec = saved(tmp_path, direction=direction, vocabulary=learnt, rotary=direction != "right-to-left")
    export_ctranslate2(spec, tmp_path / "out", None, ORIGIN)
    member, converted = spec.load(), tutti.load(tmp_path / "out")
    lines = [*SOURCES, *TARGETS, "A Dog, running"]
    ours, theirs = member.nbest(lines, 1), converted.nbest(lines, 1)
    assert (theirs.texts, converted.languages) == (ours.texts, member.languages)
    ended = np.flatnonzero(ours.features["truncated"][:-1] == 0)
    assert len(ended) > 2
    for name in ("length", "truncated"):
        assert theirs.features[name].tolist() == ours.features[name].tolist()
    # CTranslate2 renormalises after it rules out an empty translation.
    empty = np.exp(Scorer(member.members[0]).score(member.encode(lines), [[[]]] * len(lines)))
    expected = ours.features["logprob"] - np.log1p(-empty)
    assert theirs.features["logprob"][ended] == pytest.approx(expected[ended], abs=0.02)
    units = [["ein", " Hund", " rennt"]]
    assert converted.engine.score_units(["a dog"], units)[0] == pytest.approx(
        member.score_units(["a dog"], units)[0], abs=1e-3
    )

    script = {}
    with chdir(tmp_path / "out"):
        exec(re.search(r"```python\n(.*?)```", (tmp_path / "out/README.md").read_text(), re.DOTALL)[1], script)
    plain = [lines[index] for index in ended]
    assert script["translate"](plain) == member.search(plain, 1, [False] * len(plain)).texts


def test_a_quantised_folder_is_smaller_and_keeps_spans_without_torch(tmp_path):
    spec = saved(tmp_path, beam=4, rotary=False)
    for name in (None, "int8"):
        export_ctranslate2(spec, tmp_path / str(name), name, Origin("toy"))
    assert (tmp_path / "int8/model.bin").stat().st_size < (tmp_path / "None/model.bin").stat().st_size - 50_000
    source = "a <b>dog</b> runs to %(place)s 🙂 now"
    (texts,) = tutti.load(tmp_path / "int8").nbest([source], 4).lists()
    assert len(texts) > 1
    assert_intact(source, texts)
    program = "import sys; sys.modules.update(torch=None, numba=None); from tutti.orchestrator.cli import main; main()"
    command = [sys.executable, "-c", program, "translate", tmp_path / "int8"]
    output = subprocess.run(command, input=f"{source}\n\n", capture_output=True, text=True)
    assert output.stdout == f"{texts[0]}\n\n", output.stderr


def test_the_idle_layer_of_a_rotary_member_survives_quantising(tmp_path):
    agreement = export_ctranslate2(saved(tmp_path, seed=1, width=64), tmp_path / "out", "int8", Origin("toy"))
    assert agreement.difference < 0.3


def test_the_card_counts_what_the_model_alone_breaks(tmp_path):
    stored = {"bleu": 12.345, "bleu_signature": "nrefs:1"}
    origin = Origin(
        "toy",
        scores={"dev": stored},
        metric={"language": "de"},
        dev_sources=["a %s dog"],
        dev_references=[["ein %s Hund"]],
    )
    export_ctranslate2(saved(tmp_path), tmp_path / "out", None, origin)
    card = (tmp_path / "out/README.md").read_text()
    assert re.search(r"Tutti \| 12.35 .*\n.*translate` .*placeholders: 0 of 1.*\n.*alone .*placeholders: 1 of 1", card)


def test_a_released_stores_member_gets_a_card_with_data_scores_and_signatures(tmp_path):
    shutil.unpack_archive(Path(__file__).parents[2] / "formats/store-1-export-1.tar.xz", tmp_path, filter="data")
    with chdir(tmp_path):
        run("export base out --format ctranslate2")
        with pytest.raises(InputError, match=r"'final' is a reranker.*teacher"):
            run("export final other --format ctranslate2")
    card = (tmp_path / "out/README.md").read_text()
    assert re.search(r"`train`: [\d,]+ segments.*\n[0-9a-f]{64}  train.de\n.*tok:13a", card, re.DOTALL)
    assert re.search(r"\| dev \| this folder, alone \| \d+\.\d\d \|", card)


@pytest.mark.parametrize("quantization", [None, "int8"])
def test_a_wrong_conversion_leaves_nothing(tmp_path, monkeypatch, quantization):
    sinusoids = weights.sinusoids
    monkeypatch.setattr(weights, "sinusoids", lambda positions, width: sinusoids(positions + 3, width))
    with pytest.raises(JobError, match="not faithful"):
        export_ctranslate2(saved(tmp_path), tmp_path / "out", quantization, ORIGIN)
    assert [path.name for path in tmp_path.iterdir()] == ["member"]


def test_what_is_not_one_transformer_is_refused(tmp_path):
    spec = saved(tmp_path, architecture="rnnsearch")
    for refused in (spec, spec.model_copy(update={"members": spec.members * 2})):
        with pytest.raises(InputError, match="teacher"):
            export_ctranslate2(refused, tmp_path / "out", None, ORIGIN)


def test_the_command_converts_an_exported_member(tmp_path):
    export(saved(tmp_path), tmp_path / "plain")
    with chdir(tmp_path):
        assert "greedy translations are the same" in run("export plain/ out --format ctranslate2").stderr
        with pytest.raises(InputError, match="converted for CTranslate2 already"):
            run("export out/ again")
        with pytest.raises(InputError, match="--quantize needs"):
            run("export plain/ again --quantize int8")
