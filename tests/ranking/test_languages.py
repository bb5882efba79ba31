"""The default model and the word index work in many languages."""

import pytest

from tests.support.clients import get_contents

pytestmark = pytest.mark.sqlite

NOTES = {
    "de": ["Ich habe einen Dackel namens Fritz", "Ich bin gegen Nüsse allergisch", "Die Miete kostet 900 Euro"],
    "es": ["Tengo un galgo que se llama Rayo", "Soy alérgica a las nueces", "El alquiler cuesta 900 euros"],
    "ru": ["У меня есть такса по имени Шарик", "У меня аллергия на орехи", "Аренда стоит 900 евро"],
    "zh": ["我养了一只叫豆豆的柯基", "我对坚果过敏", "房租是九百欧元"],
}


@pytest.mark.parametrize(
    ("language", "query"),
    [
        ("de", "Wie heißt mein Hund?"),
        ("es", "¿Qué perro tengo?"),
        ("ru", "Какая у меня собака?"),
        ("zh", "我的狗叫什么？"),
    ],
)
def test_question_finds_its_note_in_the_same_language_and_in_english(store, language, query):
    store.import_lines([{"content": note} for note in NOTES[language]])
    assert get_contents(store.recall(query))[0] == NOTES[language][0]
    assert get_contents(store.recall("How much is the rent?"))[0] == NOTES[language][2]


@pytest.mark.parametrize(
    ("note", "query"),
    [
        ("Wir haben die Rechnungen bezahlt", "Wo ist die Rechnung?"),
        ("Cambiamos las configuraciones del servidor", "configuración"),
        ("Гуляю с собакой по утрам", "собака"),
    ],
)
def test_inflected_word_is_found_without_vectors(store, note, query):
    store.import_lines([{"content": content} for content in (note, "Unrelated text")], defer_embed=True)
    assert get_contents(store.recall(query)) == [note]
