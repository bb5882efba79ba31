"""Rewrites German, Spanish, French, Russian and Chinese date expressions as the English ones that `dates` parses."""

import re
from functools import cache

MONTHS = (
    *("january", "february", "march", "april", "may", "june"),
    *("july", "august", "september", "october", "november", "december"),
)
WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
NUMBER_WORDS = ("one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten", "eleven", "twelve")

# Alternatives for each English word, in the same order. The text has no accents and is in lower case.
_MONTH_FORMS = r"""januar|enero|janvier|январ[ьяе] februar|febrero|fevrier|феврал[ьяе] marz|marzo|март[ае]?
abril|avril|апрел[ьяе] mai|mayo|ма[йяе] juni|junio|juin|июн[ьяе] juli|julio|juillet|июл[ьяе] agosto|aout|август[ае]?
septiembre|septembre|сентябр[ьяе] oktober|octubre|octobre|октябр[ьяе] noviembre|novembre|ноябр[ьяе]
dezember|diciembre|decembre|декабр[ьяе]"""
_WEEKDAY_FORMS = r"""montag|lunes|lundi|понедельник dienstag|martes|mardi|вторник mittwoch|miercoles|mercredi|сред[ау]
donnerstag|jueves|jeudi|четверг freitag|viernes|vendredi|пятниц[ау] samstag|sabado|samedi|суббот[ау]
sonntag|domingo|dimanche|воскресенье"""
_NUMBER_FORMS = r"""eine[mr]|una?|une|один|одну|一 zwei|dos|deux|дв[ае]|两|二 drei|tres|trois|три|三
vier|cuatro|quatre|четыре|四 funf|cinco|cinq|пять|五 sechs|seis|шесть|六 sieben|siete|sept|семь|七
acht|ocho|huit|восемь|八 neun|nueve|neuf|девять|九 zehn|diez|dix|десять|十 elf|once|onze|十一 zwolf|doce|douze|十二"""
_UNIT_FORMS = {
    "day": r"tag(?:en)?|dias?|jours?|день|дн(?:я|ей)|天",
    "week": r"wochen?|semanas?|semaines?|недел[ьеию]|个?(?:周|星期)",
    "month": r"monat(?:en)?|mes(?:es)?|mois|месяц(?:а|е|ев)?|个?月",
    "year": r"jahr(?:en)?|anos?|ans?|annee|год[ау]?|лет|年",
}
_DAY_FORMS = {
    "the day before yesterday": r"\b(?:vorgestern|anteayer|avant-hier|позавчера)\b|前天",
    "yesterday": r"\b(?:gestern|ayer|вчера)\b|昨天",
    "today": r"\b(?:heute|hoy|aujourd'hui|сегодня)\b|今天",
    "last year": "去年",
}
_CHINESE_WEEKDAYS = "一二三四五六日"


def translate_dates(text: str) -> str:
    """`text` is in lower case and without accents. Other words are left as they are."""
    text = re.sub(r"(?:(\d{4})年)?(1[0-2]|0?[1-9])月(?:(\d\d?)[日号])?", _translate_chinese_date, text)
    for pattern, replacement in _compile_rules():
        text = pattern.sub(replacement, text)
    return text


def _translate_chinese_date(match: re.Match[str]) -> str:
    year, month, day = match.groups("")
    return " ".join(filter(None, ("", " in", MONTHS[int(month) - 1], day, year, " ")))


@cache
def _compile_rules() -> list[tuple[re.Pattern[str], str]]:
    rules = [(forms, f" {english} ") for english, forms in _DAY_FORMS.items()]
    rules += [
        (f"上?(?:周|星期){digit}", f" on {name} ") for digit, name in zip(_CHINESE_WEEKDAYS, WEEKDAYS, strict=True)
    ]
    any_unit = "|".join(_UNIT_FORMS.values())
    rules += [
        (rf"(?<![a-zа-я十])(?:{forms})(?= ?(?:{any_unit})(?![a-zа-я]))", str(number))
        for number, forms in enumerate(_NUMBER_FORMS.split(), 1)
    ]
    for unit, forms in _UNIT_FORMS.items():
        rules += [
            (rf"\b(?:vor|hace|il y a) (\d+) (?:{forms})\b", rf"\1 {unit}s ago"),
            (rf"(\d+) ?(?:{forms})(?: назад|前)", rf" \1 {unit}s ago "),
            (rf"\b(?:{forms}) назад", f"1 {unit} ago"),
            (rf"(?:\b(?:letzte|vergangene|прошл)\w* |上)(?:{forms})", f" last {unit} "),
            (rf"\b(?:{forms}) (?:pasad[ao]|derniere?)\b", f"last {unit}"),
            (rf"(?:\b(?:diese\w?|est[ae]|cette|ce|это[йм]) |这|本)(?:{forms})(?![a-zа-я])", f" this {unit} "),
        ]
    for names, all_forms in ((MONTHS, _MONTH_FORMS), (WEEKDAYS, _WEEKDAY_FORMS)):
        rules += [(rf"\b(?:{forms})\b", name) for name, forms in zip(names, all_forms.split(), strict=True)]
    months, weekdays = "|".join(MONTHS), "|".join(WEEKDAYS)
    rules += [
        (rf"(?<=\d)(?:\.| de) (?={months})|(?<=[a-z]) de (?=\d{{4}})", " "),
        (rf"\b(?:im|en|в) (?={months}|\d{{4}})", "in "),
        (rf"\b(?:am|el|во?|letzten) (?={weekdays})", "on "),
    ]
    return [(re.compile(pattern), replacement) for pattern, replacement in rules]
