"""Stop words by language, and language detection from them."""

from collections import Counter
from collections.abc import Iterable

ENGLISH = "english"

ENGLISH_STOP_TEXT = """a about after again all also am an and any are as at be because been before being but by can
could did do does doing for from had has have having he her here hers him his how i if in into is it its just me more
most my of on or our ours out over she should so some such than that the their them then there these they this those to
too up us very was we were what when where which while who whom why will with would you your i'm i've i'd i'll"""

# These never collide with an English word, so they apply without detection.
NON_LATIN_STOP_TEXT = """а без бы был была были было быть в вам вас во вот все вы где да для до его ее если есть же
за зачем и из или им их к как какая какие каким каких какое какой каком какую когда кто куда ли меня мне мной моего моей
мои моих мой моя мое мою мы на нам нас наш наша наше наши не нет ни но о об он она они оно от по почему при про с со
сколько так то тот ты у уже чем что чтобы это этот эта эти я
的 了 是 我 你 他 她 它 们 吗 呢 吧 啊 什 么 哪 谁 怎 在 有 和 与 也 都 就 这 那 个 几 把 被 给 很 还 请
の は が を に で と も へ や か な だ す ま し た て い る 私 何"""

# By Snowball stemmer name, in lower case and without accents.
_LATIN_STOP_TEXT = {
    "german": """aber als am an auch auf aus bei bin bis das dass dem den der des die du ein eine einem einen einer er
es fur gibt habe haben hat hatte ich ihr ihre im in ist kann kein keine mein meine meinem meinen meiner meines mich mir
mit nach nicht noch nur oder sein seine seit sich sie sind soll uber um und uns unser unsere vom von vor wann war warum
was welche welchem welchen welcher welches wem wen wer werden wie wir wird wo wurde zu zum zur""",
    "spanish": """a al como con cual cuales cuando cuanto cuantos de del desde donde el ella en era es esta estan este
esto estoy fue ha hay la las le lo los mas me mi mis muy no nos nuestra nuestro o para pero por porque que quien se si
sin sobre son soy su sus te tenemos tengo tiene tu un una y ya yo""",
    "french": """a au aux avec c'est ce ces cette chez combien comment dans de des du elle en est et il ils j'ai je la
le les ma mais me mes mon ne nos notre nous on ont ou par pas plus pour pourquoi quand que quel quelle quelles quels qui
sa se ses son sont suis sur tu un une vous""",
    "italian": """a abbiamo al alla che chi ci come con cosa da dal dei del della di dove e gli ha ho i il in io la le
lo ma mi mia mie miei mio nel nella noi non nostro per perche piu qual quale quali quando quanto si sono su sul
un una""",
    "portuguese": """a ao as com como da das de do dos e ela ele em esta eu foi mais mas me meu meus minha minhas na nao
no nos nosso o onde os ou para por porque quais qual quando quanto que quem sao se seu sou sua tem tenho um uma voce""",
    "dutch": """aan als ben bij dat de die dit een en er heb hebben heeft het hij hoe ik in is je maar met mijn naar
niet nog om ons onze ook op te van voor waar waarom wanneer was wat we welk welke wie wij wordt ze zijn""",
    "swedish": """ar att av de den det du en ett fran for han har hon hur i inte jag med mig min mina mitt nar och om pa
som till vad var varfor vem vi vilka vilken vilket""",
    "polish": """ale co czy dla dlaczego do gdzie i ja jak jaka jaki jakie jest jestem kiedy kto ktory ma mam mamy mi
mnie moj moja moje na nasz nie o od po sa sie to w z za ze""",
    "turkish": """ama bana ben benim bir biz bizim bu cok da daha de degil gibi hangi icin ile kac kim mi mu nasil ne
neden nedir nerede ve var yok""",
}
# English text has these as ordinary words, names or abbreviations, so they are no evidence against English.
_ALSO_ENGLISH_TEXT = """ben bin ci co com come comment con den die hat hay jest kim met min no non op os pa par per plus
pour sin son soy till van var vi war"""

LATIN_STOP_WORDS = {language: frozenset(text.split()) for language, text in _LATIN_STOP_TEXT.items()}

_MARKER_WORDS = {ENGLISH: frozenset(f"{ENGLISH_STOP_TEXT} {_ALSO_ENGLISH_TEXT}".split()), **LATIN_STOP_WORDS}
_LANGUAGES_BY_WORD = {
    word: [language for language, words in _MARKER_WORDS.items() if word in words]
    for word in frozenset[str]().union(*_MARKER_WORDS.values())
}
# The first and last letter of each script that has one stemmer.
_SCRIPT_LANGUAGES = (
    ("\u0370", "\u03ff", "greek"),
    ("\u0400", "\u04ff", "russian"),
    ("\u0530", "\u058f", "armenian"),
    ("\u0600", "\u06ff", "arabic"),
    ("\u0900", "\u097f", "hindi"),
    ("\u0b80", "\u0bff", "tamil"),
)


def get_script_language(word: str) -> str:
    return next((language for first, last, language in _SCRIPT_LANGUAGES if first <= word[0] <= last), ENGLISH)


def detect_latin_languages(words: Iterable[str]) -> list[str]:
    """Return the language that most of the stop words belong to: several if they tie, none if there is no stop word.

    `words` are in lower case and without accents.
    """
    counts = Counter(language for word in words for language in _LANGUAGES_BY_WORD.get(word, ()))
    max_count = max(counts.values(), default=0)
    return [language for language, count in counts.items() if count == max_count]
