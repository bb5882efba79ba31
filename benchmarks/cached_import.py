"""Run `wellkept import FILE`, embedding each distinct text only once.

The script patches the encoder, so it is used only to build stores and is never timed.
"""

import functools
from unittest import mock

from wellkept.cli.main import main
from wellkept.embedding.encoder import Encoder

if __name__ == "__main__":
    encode = functools.cache(Encoder.encode)
    # Bypass the thread pool, which costs more than a cache lookup.
    with mock.patch.object(Encoder, "encode_all", lambda self, texts: [encode(self, text) for text in texts]):
        main()
