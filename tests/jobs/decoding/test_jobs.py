import numpy as np
import pytest

from tests.support.untrained import SOURCES, favour, make_member
from tutti.jobs.data.vocabulary import EOS
from tutti.jobs.decoding import decode as decoding
from tutti.jobs.decoding.decode import decode
from tutti.jobs.decoding.selection import select_members
from tutti.jobs.decoding.settings import DecodeSettings
from tutti.jobs.decoding.specs import Decoder
from tutti.jobs.files import read_json
from tutti.jobs.lines import read_lines, write_lines
from tutti.jobs.metrics.settings import MetricSettings
from tutti.jobs.nbest import NBest
from tutti.jobs.work import Work, read_events


@pytest.fixture
def saved(tmp_path):
    def save(*seeds):
        for seed in seeds:
            (tmp_path / f"member{seed}").mkdir(exist_ok=True)
            make_member(seed).save(tmp_path / f"member{seed}")
        return tuple(tmp_path / f"member{seed}" for seed in seeds)

    return save


@pytest.fixture
def text(tmp_path):
    write_lines(tmp_path / "text", ["", *SOURCES, "", "A dog runs. " * 12 + "Men\u2028sit.", "猫", ""])
    return tmp_path / "text"


def small_shards(monkeypatch):
    monkeypatch.setattr(decoding, "SHARD_WORK", 0)
    monkeypatch.setattr(decoding, "SMALLEST_SHARD", 15)


def test_the_output_does_not_depend_on_the_shards(saved, text, tmp_path, monkeypatch):
    system = Decoder(members=saved(1, 2))
    decode(Work(tmp_path / "one"), system=system, text=text, count=5)
    small_shards(monkeypatch)
    decode(Work(tmp_path / "many"), system=system, text=text, count=5)
    assert len(list((tmp_path / "many/scratch/decode").iterdir())) > 3
    one, many = (NBest.load(tmp_path / name / "nbest.parquet") for name in ("one", "many"))
    assert (one.lists(), one.joints) == (many.lists(), many.joints)
    np.testing.assert_allclose(one.features["member1"], many.features["member1"], atol=1e-3)
    translations = read_lines(tmp_path / "many/translations.txt")
    assert translations == one.translations()
    assert list(map(bool, translations)) == list(map(bool, read_lines(text)))
    assert read_json(tmp_path / "many/summary.json")["parts"] == len(translations) + 12


def test_finished_shards_survive_a_crash(saved, text, tmp_path, monkeypatch):
    class Crashing(Work):
        def run_shards(self, shards):
            super().run_shards(shards[:2])
            raise KeyboardInterrupt

    small_shards(monkeypatch)
    system = Decoder(members=saved(1))
    with pytest.raises(KeyboardInterrupt):
        decode(Crashing(tmp_path / "work"), system=system, text=text)
    first = tmp_path / "work/scratch/decode/00000/translations.txt"
    written = first.stat().st_mtime_ns
    decode(Work(tmp_path / "work"), system=system, text=text)
    assert first.stat().st_mtime_ns == written
    assert read_lines(tmp_path / "work/translations.txt") == system.load().translate(read_lines(text))


def test_an_empty_text_gives_empty_files(saved, tmp_path):
    (tmp_path / "text").touch()
    decode(Work(tmp_path), system=Decoder(members=saved(1)), text=tmp_path / "text", count=2)
    assert (tmp_path / "translations.txt").read_bytes() == b""
    assert len(NBest.load(tmp_path / "nbest.parquet")) == 0


def test_truncation_is_reported(text, tmp_path):
    (tmp_path / "endless").mkdir()
    favour(make_member(), EOS, -6).save(tmp_path / "endless")
    decode(Work(tmp_path), system=Decoder(members=(tmp_path / "endless",)), text=text)
    assert "7 of 10 translations reached the length limit" in read_events(tmp_path)[0][-1]["message"]


def test_dev_finds_the_members_that_wrote_its_references(saved, text, tmp_path):
    system = Decoder(members=saved(1, 2, 3), weights=(1, 2, 3), decode=DecodeSettings(beam=2))
    expected = system.subset([1]).load().translate(read_lines(text))
    write_lines(tmp_path / "reference", expected)
    dev = {"dev_source": text, "dev_references": (tmp_path / "reference",), "metric": MetricSettings(language="de")}
    select_members(Work(tmp_path), system=system, **dev)
    summary = read_json(tmp_path / "summary.json")
    assert summary["members"] == [1]
    assert len(summary["trials"]) == 6
    chosen = system.model_copy(update={"selection": tmp_path / "summary.json"})
    assert chosen.load().translate(read_lines(text)) == expected


def test_sampling_settings_need_sampling():
    with pytest.raises(ValueError, match="search: sample"):
        DecodeSettings(top_k=10)
