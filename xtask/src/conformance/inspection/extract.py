"""Copies the code objects out of the SQLite caches of rocFFT and tinygrad.

Usage: extract.py FOLDER_OF_CACHES OUTPUT_FOLDER
"""

import sqlite3
import sys
from collections.abc import Iterator
from pathlib import Path

# The start of an ELF file for amdgcn-amd-amdhsa.
MAGIC = b"\x7fELF\x02\x01\x01\x40"


def blobs(cache: Path) -> Iterator[bytes]:
    database = sqlite3.connect(f"{cache.as_uri()}?mode=ro", uri=True)
    for (table,) in database.execute("select name from sqlite_master where type = 'table'"):
        for row in database.execute(f'select * from "{table}"'):
            yield from (value for value in row if isinstance(value, bytes))


def main() -> None:
    caches, output = map(Path, sys.argv[1:])
    for cache in sorted(caches.iterdir()):
        if not cache.read_bytes().startswith(b"SQLite"):
            continue
        for index, blob in enumerate(blobs(cache)):
            # tinygrad pickles them, which adds a few bytes at each end.
            if (start := blob.find(MAGIC, 0, 64)) >= 0:
                (output / f"{cache.name}-{index}.co").write_bytes(blob[start:])


if __name__ == "__main__":
    main()
