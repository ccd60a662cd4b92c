from pathlib import Path

import pytest

from tests.support.files import REFERENCE_A, REFERENCE_B, SOURCE, WMT, workbook
from tutti.jobs.data.scored import read_references, read_scored, read_source
from tutti.jobs.errors import InputError
from tutti.jobs.lines import write_lines
from tutti.jobs.reranking.external import read_outputs

XML = Path("a.xml")


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    XML.write_text(WMT)
    for name, lines in {"four": "abcd", "three": "abd", "two": "ab", "blank": ["", ""]}.items():
        write_lines(Path(name), lines)


def test_outputs_may_have_the_segments_that_are_not_scored_or_lack_them():
    outputs, references, _ = read_scored([Path("four"), Path("three"), XML], [XML], "de")
    assert [output.name for output in outputs] == ["four", "three", "a.xml#good", "a.xml#poor"]
    assert [output.lines for output in outputs[:3]] == [list("abd"), list("abd"), REFERENCE_A]
    assert [reference.lines for reference in references] == [REFERENCE_A, REFERENCE_B]
    with pytest.raises(InputError, match=r"two:3: .* has 3 \(4 with"):
        read_scored([Path("two")], [XML], "de")


def test_a_workbook_gives_its_output_and_its_reference_by_their_headers():
    Path("a.xlsx").write_bytes(workbook(S=[["Source", "MT", "Reference"], ["a", None, "c"], ["d", "e", "f"]]))
    [output], [reference], _ = read_scored([Path("a.xlsx")], [Path("a.xlsx")], "de")
    assert (output.lines, reference.lines) == (["", "e"], ["c", "f"])
    assert read_source(Path("a.xlsx"), 2, Path("list")) == ["a", "d"]


def test_reranking_takes_its_texts_from_one_wmt_file():
    assert read_references([XML], 3, "de") == [REFERENCE_A, REFERENCE_B]
    assert read_source(XML, 3, Path("list")) == SOURCE
    assert len(read_outputs([XML, Path("four")], "de").texts) == 12
    assert read_outputs([XML], "de", scored_only=True).translations() == REFERENCE_A


@pytest.mark.parametrize(
    ("names", "count", "message"),
    [
        (["three", "two"], 3, "two:3: This file has 2 lines, but three has 3"),
        (["three"], 2, "three:3: .* there are 2 sentences"),
        (["blank"], 2, "empty"),
        (["a.xml"], 4, "1 of its 4 segments"),
    ],
)
def test_references_that_do_not_fit_are_refused(names, count, message):
    with pytest.raises(InputError, match=message):
        read_references(list(map(Path, names)), count, "de")
