import pytest

from tutti.jobs.data.settings import VocabularySettings
from tutti.jobs.data.spelling import Spelling
from tutti.jobs.data.vocabulary import Vocabulary
from tutti.jobs.files import read_json, write_json


@pytest.mark.parametrize(
    ("language", "text"),
    [
        ("fa", "کتاب\u200cها را می\u200cخوانم، خوب؟"),
        ("th", "น้ำร้อนอยู่ที่นี่"),
        ("km", "ខ្ញុំស្រឡាញ់អ្នក។"),
        ("my", "ကျွန်တော် သွားမယ်။"),
        ("si", "ප්\u200dරශ්නය කුමක්ද?"),
        ("hi", "पानी ठंडा है।"),
        ("zh", "他说：好，走吧。"),
        ("tr", "Ankara'da 30°C, değil mi?"),
        ("he", 'דו"ח חדש.'),
        ("ca", "Un col·legi (nou)."),
        ("en", 'It\'s "fine" 👩🏽\u200d🚀, $5.'),
    ],
)
def test_moses_gives_the_words_back_as_they_were(language, text):
    spelling = Spelling(moses=language, language=language)
    assert spelling.undo(spelling.apply([text])) == [text]


def test_moses_still_sets_punctuation_apart():
    assert Spelling(moses="en", language="en").apply(["It's (not) a/b: $5!"]) == ["It 's ( not ) a / b : $ 5 !"]


def test_only_a_source_is_normalised_and_a_stored_vocabulary_keeps_its_rules(tmp_path):
    learnt = Vocabulary.learn(["ILIK İçecek"], ["ILIK İçecek"], ("tr", "az"), VocabularySettings(lowercase=True))
    learnt.save(tmp_path)
    described = read_json(tmp_path / "vocabulary.json")
    for side in described.values():
        side["spelling"] = {"lowercase": True, "moses": None}
    write_json(tmp_path / "vocabulary.json", described)
    stored = Vocabulary.load(tmp_path)
    sides = learnt.source, learnt.target, stored.source, stored.target
    assert [side.decode(side.encode(["ILIK\xa0su"]))[0] for side in sides] == [
        "ılık su",
        "ılık\xa0su",
        "ilik su",
        "ilik\xa0su",
    ]
