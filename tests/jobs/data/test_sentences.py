import pytest

from tutti.jobs.data.sentences import sentences


@pytest.mark.parametrize(
    ("language", "expected"),
    [
        ("en", ["It rains.", "Does it?!", '"Yes."', "(So it does.)", "Good"]),
        ("en", ["Dr. Smith met J. R. Jones at 3.30 p.m. on the U.S. Navy's ship.", "He left."]),
        ("en", ["On Oct. 12 we paid approx. 40 euros (cf. Tab. 2 and Eq. 7).", "Capt. Reed did not."]),
        ("en", ['"Why?" she asked.', "It's Tom's.", "See example.com/a.B?Q=1 today."]),
        ("en", ["😀 Well done.", "😀 Go on."]),
        ("de", ["Am 3. Mai kam z. B. Anna bzw. Eva.", "Das war 2019.", "Vgl. Abb. 4 dazu.", "Ende."]),
        ("ru", ["Он жил на ул. Мира, см. рис. 2.1 ниже.", "Это всё."]),
        ("el", ["Πού είσαι;", "Εδώ."]),
        ("hi", ["यह घर है।", "वह पेड़ है।"]),
        ("my", ["မိုးရွာတယ်။", "သူလာတယ်။"]),
        ("km", ["ខ្ញុំទៅ។", "គាត់មក។"]),
        ("am", ["ሰላም ነው።", "ደህና ነኝ።"]),
    ],
)
def test_sentence_ends(language, expected):
    assert sentences(" ".join(expected), language) == expected


def test_full_width_stops_need_no_space():
    expected = ["下雨了。", "他说：“真的？！”", "好。"]
    assert sentences("".join(expected), "zh") == expected
