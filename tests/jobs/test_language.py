import pytest

from tutti.jobs.errors import InputError
from tutti.jobs.language import canonical, closest, lowercased, sentence_separator, standard, uses_spaces


@pytest.mark.parametrize("code", ["zh", "zh-CN", "zh_Hans", "cmn", "ZH-tw", "zho", "yue"])
def test_chinese_has_many_names(code):
    assert canonical(code) == "zh"
    assert not uses_spaces(code)


def test_other_languages_keep_their_own():
    assert [standard(code) for code in ("no", "pt_br", "ger")] == ["no", "pt-BR", "de"]
    assert [uses_spaces(code) for code in ("ko", "jpn", "th", "en")] == [True, False, False, True]


@pytest.mark.parametrize("code", ["cn", "JP", "english", "", "e n"])
def test_what_is_no_language_code_is_refused(code):
    with pytest.raises(InputError, match="language"):
        standard(code)


def test_the_closest_label_may_differ_in_region_but_not_in_script():
    assert closest(("id", "EN-US", "de-DE"), "en") == "EN-US"
    assert closest(("en-US", "en-GB"), "en-GB") == "en-GB"
    assert closest(("zh-TW", "zh-CN"), "zh") == "zh-CN"
    assert closest(("zh-TW", "some words"), "zh-CN") is None


def test_spacing_follows_the_script():
    assert not any(map(uses_spaces, ["bo", "dz", "shn", "ii", "jv-Java", "hak"]))
    assert all(map(uses_spaces, ["jv", "ja-Latn", "am", "qaa"]))
    assert {sentence_separator(code) for code in ("th", "lo", "km", "my", "bo", "ko", "de")} == {" "}
    assert {sentence_separator(code) for code in ("zh-TW", "yue", "ja")} == {""}


def test_lowercase_follows_the_language():
    assert (
        lowercased(["IŞIK İyi", "I\u0307yi"], "tr-TR") == lowercased(["IŞIK İyi", "İyi"], "az") == ["ışık iyi", "iyi"]
    )
    assert lowercased(["Irland", "ΟΔΟΣ"], "de") == ["irland", "οδος"]
