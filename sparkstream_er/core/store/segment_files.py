"""The names of a stream's sealed files, and how a table removes those that hold erased records."""

import json
import re

from sparkstream_er.core.base.schema import FOREVER
from sparkstream_er.core.store.files import Files

FOLDER = "segments"  # In a live table's checkpoint.
SHARED = "shared"  # The folder of the records and their counts. Each shard has another for its lists.
CLEARED = "cleared"  # The note of a batch that left no deleted record in its files, which the note lists.


def name_of(folder: str, batch: int, digest: str, ending: str) -> str:
    """Attempts at a batch that have the same digest write the same bytes, under the same names."""
    return f"{folder}/{batch}-{digest}-{ending}"


def batch_of(name: str) -> int:
    """The operator's batch that made a file. A file that is not the library's never grows old."""
    found = re.match(r"[^/]+/(\d+)-[0-9a-f]{16}-", name)
    return int(found[1]) if found else FOREVER


def clear(files: Files, checkpoint: str) -> bool:
    """Remove the shared files that the last clearing batch replaced. Spark must have committed that batch.

    Gives False if the checkpoint has no such batch.
    """
    found = False
    for stream in (f"{checkpoint}/{FOLDER}/{name}" for name in files.sizes(f"{checkpoint}/{FOLDER}")):
        names = [f"{SHARED}/{name}" for name in files.sizes(f"{stream}/{SHARED}")]
        notes = [name for name in names if name.endswith(CLEARED)]
        last = max(map(batch_of, notes), default=-1)
        notes = [note for note in notes if batch_of(note) == last]
        found |= bool(notes)
        kept = {name for note in notes for name in json.loads(files.read(f"{stream}/{note}"))}
        for name in names:
            if batch_of(name) <= last and name not in kept and name not in notes:
                files.delete(f"{stream}/{name}")
    return found
