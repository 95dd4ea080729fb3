"""A table checked and encoded once. `reading` lists the steps:

1. Cells are read as they are meant (`cells`, with its rules in `words`, `quantities`, `dates` and
   `gaps`), and each column becomes states and codes (`columns`).
2. Each column gets a kind: by itself (`kinds`) or, for whole numbers, by the others (`codes`).
3. Rows become distinct rows with counts (`encoding`), less any copies (`repeats`).
4. The rows get their `design`: weights, set cells, and the units and steps that were named or
   found (`dependence`). `arrangement` remembers those, so that further `rows` get them too.

The result is a `Dataset`. These words describe its columns:

- An *ordered* column is ordinal or continuous, and has a `Measurement`: its values and ranks.
- A *binned* column is an ordered one with too many values to keep them as states.
- A *counted* column is one whose dependences are read from tables. `families` chooses them.
"""

from lowcit.data.dataset import Dataset
from lowcit.data.frames import as_frame, label_key
from lowcit.data.kinds import Reading
from lowcit.data.reading import read_dataset

__all__ = ["Dataset", "Reading", "as_frame", "label_key", "read_dataset"]
