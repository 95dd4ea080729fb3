"""Results and networks as JSON files, which hold no rows and run no code.

- `classes` is the one table of the classes that a file may hold.
- `values` turns their instances, and the values inside them, into JSON and back.
- `files` adds the format's version and a checksum, and reads and writes the file.

The classes live in higher layers, whose `save` methods call this package. So the table gives their
paths, and this package imports none of them until a file is read or written.
"""

from lowcit.saving.files import load, save

__all__ = ["load", "save"]
