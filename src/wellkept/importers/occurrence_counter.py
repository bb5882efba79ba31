"""Numbers the repeats of a message without a ref, so that a second "ok" is not dropped as a duplicate."""

from contextlib import closing

import apsw

from wellkept.importers.parse_results import NumberedValues
from wellkept.text.secrets import Masker

_INCREMENT_SQL = "INSERT INTO seen VALUES (?, 0) ON CONFLICT DO UPDATE SET count = count + 1 RETURNING count"


def number_occurrences(values: NumberedValues) -> NumberedValues:
    """Set `occurrence`. The counts are in a temporary database, as a file can hold millions of messages."""
    with closing(apsw.Connection("")) as connection:
        connection.execute("PRAGMA journal_mode = OFF").fetchall()
        connection.execute("CREATE TABLE seen (hash INTEGER PRIMARY KEY, count INTEGER); BEGIN")
        for number, value in values:
            if isinstance(value, dict) and value.get("channel") and value.get("ref") in (None, ""):
                fields = (str(value.get(name) or "").strip() for name in ("channel", "sender", "timestamp"))
                key = hash((*fields, Masker().text(str(value.get("content")))))
                value.setdefault("occurrence", connection.execute(_INCREMENT_SQL, (key,)).get)
            yield number, value
