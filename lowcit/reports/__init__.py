"""What a reader is told of a graph: in print, in a notebook and on a page.

A `Result`, a `PAG` and a `Stability` are each a `View`, and each has a `Presentation` beside it,
which says what was found. The rest is the same for all three:

- `Circumstances` holds the table's reading and the knowledge. `assumptions` and `columns` put
  them into sentences, with the help of `wording` and `times`.
- `printing` lays a presentation out as text.
- `pages` fills the files of `templates/` with it, and `figure` draws the page's picture.

Every sentence is plain text. Only the templates make HTML, and they escape all that they are given.
"""

from lowcit.reports.circumstances import Circumstances
from lowcit.reports.presentation import Link, Origin, Presentation, Remark, Section
from lowcit.reports.views import View
from lowcit.reports.wording import Wording

__all__ = [
    "Circumstances",
    "Link",
    "Origin",
    "Presentation",
    "Remark",
    "Section",
    "View",
    "Wording",
]
