import gzip

import pytest

from tutti.jobs.data.reading import read_blocks, read_whole
from tutti.jobs.data.settings import CorpusSettings, SetSettings


@pytest.fixture
def read(tmp_path):
    """Writes the files, and gives the lines of a corpus or a set, side by side."""

    def read(files, languages=("en", "de"), kind=CorpusSettings, **entry):
        for name, content in files.items():
            data = content.encode() if isinstance(content, str) else content
            (tmp_path / name).write_bytes(gzip.compress(data) if name.endswith(".gz") else data)
        entry = entry if {"source", "monolingual"} & set(entry) else {"file": list(files)} | entry
        settings = kind.model_validate(entry, context={"folder": tmp_path})
        if kind is SetSettings:
            source, references = read_whole(settings.resolved(), languages)
            assert len(references) == settings.reference_count(languages)
            return list(zip(source.lines, *references, strict=True))
        return [record for block in read_blocks(settings.resolved(), languages) for record in zip(*block, strict=True)]

    return read
