"""A table checked and encoded once, with its counts and its moments."""

from lowcit.data.dataset import Dataset
from lowcit.data.frames import as_frame, label_key
from lowcit.data.kinds import Reading
from lowcit.data.reading import read_dataset

__all__ = ["Dataset", "Reading", "as_frame", "label_key", "read_dataset"]
