import json
import shutil

import pytest

from tests.support.pretrained import task
from tutti.jobs.errors import InputError


@pytest.mark.parametrize(
    ("family", "languages", "settings", "expected"),
    [
        ("nllb", ("zh-TW", "ar"), {}, ("zho_Hant", "arb_Arab", "{source}")),
        ("nllb", ("pt-BR", "zh"), {"direction": "target-to-source"}, ("zho_Hans", "por_Latn", "{source}")),
        ("nllb", ("en", "ar"), {"tags": ("eng_Latn", "arz_Arab")}, ("eng_Latn", "arz_Arab", "{source}")),
        ("m2m100", ("fr", "zh"), {}, ("__fr__", "__zh__", "{source}")),
        ("mbart50", ("en-GB", "zh"), {}, ("en_XX", "zh_CN", "{source}")),
        ("marian", ("en", "nl"), {}, (">>nld<<", None, "{source}")),
        ("madlad", ("de", "zh-TW"), {}, (None, None, "<2zh_Hant> {source}")),
        ("t5", ("en", "cs"), {"prompt": "To {target_language}: {source}"}, (None, None, "To Czech: {source}")),
    ],
)
def test_tags_and_prefixes_follow_from_the_languages(model_of, family, languages, settings, expected):
    found = task(model_of(family), languages, **settings)
    assert (found.source_tag, found.target_tag, found.prompt) == expected


@pytest.mark.parametrize(
    ("family", "languages", "settings", "message"),
    [
        ("t5", ("de", "en"), {}, "translates en to de, and not de to en"),
        ("marian", ("fr", "de"), {}, "translates en to gem, and not fr to de"),
        ("marian", ("en", "fr"), {}, "no tag for French"),
        ("mbart", ("en", "sw"), {}, "no tag for Swahili"),
        ("madlad", ("en", "fr"), {}, "no tag for French"),
        ("nllb", ("en", "de"), {"tags": ("eng_Latn", "ger_Latn")}, "no tag 'ger_Latn'"),
        ("t5", ("en", "de"), {"examples": 2}, "is an encoder-decoder"),
        ("llama", ("en", "de"), {"tags": ("en", "de")}, "has no language tags"),
    ],
)
def test_a_pair_that_the_model_lacks_is_refused(model_of, family, languages, settings, message):
    with pytest.raises(InputError, match=message):
        task(model_of(family), languages, **settings)


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"model_type": "novel", "auto_map": {"AutoModel": "code.Novel"}}, "needs its own code"),
        ({"model_type": "bert", "architectures": ["BertForMaskedLM"]}, "is a bert model"),
        ({"model_type": "llama", "quantization_config": {}}, "is quantised"),
        ([], "no config.json with a model_type"),
    ],
)
def test_a_model_that_cannot_be_a_member_is_refused(model_of, tmp_path, config, message):
    shutil.copytree(model_of("llama"), tmp_path / "model")
    (tmp_path / "model" / "config.json").write_text(json.dumps(config))
    with pytest.raises(InputError, match=message):
        task(tmp_path / "model")
