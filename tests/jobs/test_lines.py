import io
import os

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from xopen import xopen

from tutti.jobs import lines
from tutti.jobs.errors import InputError
from tutti.jobs.lines import iter_blocks, read_lines, write_lines

LINES = ["a\rb", "c\u2028d\x85e", "", "\x0cf\tg\t", "  汉字，"]


@pytest.mark.parametrize("end", ["\n", "\r\n", "  \n", " \r\n"])
@pytest.mark.parametrize("last", [True, False])
@pytest.mark.parametrize("mark", ["", "\ufeff"])
def test_how_a_file_was_saved_changes_nothing(end, last, mark):
    assert read_lines(io.BytesIO((mark + end.join(LINES) + end * last).encode())) == LINES


@pytest.mark.parametrize("last", ["", "\r", " \r"])
def test_cr_ends_the_lines_of_a_file_that_has_no_lf(last):
    assert read_lines(io.BytesIO(f"a \r\rb{last}".encode())) == ["a", "", "b"]


@pytest.mark.parametrize("suffix", [".gz", ".xz", ".bz2", ".zst"])
def test_compressed_files_are_read_whatever_their_name_and_refused_when_cut_short(tmp_path, suffix):
    path, text = tmp_path / f"text{suffix}", [f"line {number}" for number in range(2000)]
    with xopen(path, "w", threads=0) as file:
        file.write("\n".join(text))
    (tmp_path / "unnamed").write_bytes(path.read_bytes())
    assert read_lines(path) == read_lines(tmp_path / "unnamed") == text
    path.write_bytes(path.read_bytes()[:-20])
    with pytest.raises(InputError, match=f"text{suffix}: cannot be read"):
        read_lines(path)


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.lists(st.text("a \r\t\u2028é汉😀")), st.integers(1, 9), st.sampled_from(["utf-8", "utf-16", "gb18030"]))
def test_blocks_may_end_anywhere(text, size, encoding):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(lines, "BLOCK_BYTES", size)
        found = read_lines(io.BytesIO("".join(f"{line}\r\n" for line in text).encode(encoding)), encoding)
    assert found == [line.rstrip(" \r") for line in text]


@pytest.mark.parametrize("size", [3, 1000])
@pytest.mark.parametrize("fault", [b"caf\xe9\nmore\n", "汉".encode()[:2]])
def test_bad_bytes_are_refused_with_their_line(tmp_path, monkeypatch, size, fault):
    monkeypatch.setattr(lines, "BLOCK_BYTES", size)
    (tmp_path / "text").write_bytes("\ufeff汉\n字\n".encode() + fault)
    with pytest.raises(InputError, match=r"text:3: .*not UTF-8.*`encoding`"):
        read_lines(tmp_path / "text")


def test_a_line_from_a_pipe_comes_before_the_pipe_closes():
    reading, writing = os.pipe()
    with os.fdopen(reading, "rb") as pipe, os.fdopen(writing, "wb", buffering=0) as feed:
        feed.write(b"a\n")
        assert next(iter_blocks(pipe)) == ["a"]


def test_written_lines_read_back_and_cannot_hold_a_break(tmp_path):
    write_lines(tmp_path / "text", LINES)
    assert read_lines(tmp_path / "text") == LINES
    with pytest.raises(ValueError, match="line break"):
        write_lines(tmp_path / "text", ["a\nb"])
