import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tutti.jobs.data.words import count_words, fingerprints, lowercase_words, tokenized, words


def test_words_are_counted_in_languages_without_spaces():
    assert count_words(["我们今天学习中文。", "打开 JupyterLab 文件", "……"], "zh-CN").tolist() == [4, 3, 1]
    assert count_words(["私は東京に行く。"], "ja").tolist() == [5]
    assert count_words(["It's a\xa0dog , Tom."], "en").tolist() == [5]


def test_tokens_are_words_marks_and_single_ideographs():
    lines = ["Hello,\xa0<s>!", "打开Git仓库", "हिन्दी भाषा"]
    expected = [["Hello", ",", "<", "s", ">", "!"], ["打", "开", "Git", "仓", "库"], ["हिन्दी", "भाषा"]]
    assert [line.encode().split() for line in tokenized(lines)] == [[t.encode() for t in line] for line in expected]


def test_fingerprints_ignore_case_punctuation_and_width_and_nothing_else():
    assert len(set(fingerprints(["Die Straße, 1!", "die strasse 1", "„ＤＩＥ STRASSE“ １。"]))) == 1
    assert len(set(fingerprints(["schon", "schön", "schon 2", "!", "?", "", "好", "号"]))) == 8


@settings(derandomize=True, max_examples=100, deadline=None)
@given(
    st.lists(st.text(st.characters(codec="utf-8", exclude_characters="\n") | st.sampled_from("\r \0汉"), max_size=9))
)
def test_no_text_shifts_the_lines(lines):
    assert fingerprints(lines).tolist() == [fingerprints([line])[0] for line in lines]
    assert count_words(lines, "zh").tolist() == [count_words([line], "zh")[0] for line in lines]
    for language in ("en", "zh"):
        assert lowercase_words(lines, language) == [lowercase_words([line], language)[0] for line in lines]


@pytest.mark.parametrize(
    ("language", "line", "expected"),
    [
        ("en", "It's my_file, Tom\u200b.", "it ' s my_file , tom ."),
        ("hi", "लड़की पानी पीती है।", "लड़की पानी पीती है ।"),
        ("ta", "நான் வந்தேன்", "நான் வந்தேன்"),
        ("ar", "كَتَبَ الوَلَدُ", "كَتَبَ الوَلَدُ"),
        ("fa", "من می\u200cروم", "من می\u200cروم"),
        ("tr", "ILIK İçecek", "ılık içecek"),
        ("th", "ฉันกินข้าว", "ฉัน กิน ข้าว"),
        ("bo", "བོད་སྐད་ཡིན།", "བོད སྐད ཡིན །"),
        ("am", "ሰላም፡ነው።", "ሰላም ነው ።"),
        ("zh", "打开Git仓库。", "打 开 git 仓 库 。"),
    ],
)
def test_words_in_every_script(language, line, expected):
    assert words(["", line], language) == [[], expected.split()]


@pytest.mark.parametrize(
    ("language", "line"), [("bo", "བོད་སྐད་ཡིན།"), ("am", "ዛሬ፡ሰላም፡ነው።"), ("th", "ฉันกินข้าว"), ("si", "ශ්\u200dරී ලංකා රට")]
)
def test_words_are_counted_in_every_script(language, line):
    assert count_words([line], language).tolist() == [3]
