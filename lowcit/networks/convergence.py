"""When the EM of a network of tables or of lines gives up."""

from lowcit.support.warnings import warn

MAX_EM_STEPS = 500
"""EM stops after so many steps. One that needs more has columns that are hardly seen together."""


def warn_of_slow_em() -> None:
    warn(
        f"EM had not settled after {MAX_EM_STEPS} steps: some columns are so rarely observed "
        "together that the rows say little about them."
    )
