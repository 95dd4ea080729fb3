"""For each rule on cells and kinds, a table whose result it changes."""

import numpy as np
import pandas as pd

ROWS = 600


def chain(rows=ROWS):
    """Standard normal columns, each a cause of the next."""
    steps = np.random.default_rng(0).normal(size=(rows, 4))
    for column in range(1, 4):
        steps[:, column] = 0.7 * steps[:, column - 1] + 0.71 * steps[:, column]
    return pd.DataFrame(steps, columns=list("abcd"))


SCORES = chain()
MEASURED = (50 + 10 * SCORES).round(1)
WHOLE = MEASURED.a.round().astype(int)
ANSWERS = pd.Series(np.where(SCORES.a > 0, "yes", "no"))
DATES = pd.Timestamp("2020-01-01") + pd.to_timedelta(30 * WHOLE, unit="D")
SOME = np.random.default_rng(1).random(ROWS) < 0.1
NOISE = np.random.default_rng(2).normal(size=(4, ROWS))


def beside_measurements(cells):
    return lambda: (MEASURED.assign(a=cells), {})


def graded(scores, states):
    return pd.qcut(scores, states, labels=False)


def scrambled(codes):
    return np.random.default_rng(0).permutation(codes.max() + 1)[codes]


def header_lines():
    ratings = SCORES.apply(graded, states=5)
    questions = pd.DataFrame([{label: f"How was {label}?" for label in ratings}])
    return pd.concat([questions, ratings], ignore_index=True), {}


def top_codes():
    """Beside ratings, a 99 would be taken for a gap."""
    visits = (4 + 2 * SCORES.a).round().clip(0)
    return MEASURED.assign(a=visits.where(SCORES.a < 1.5, 99)), {}


def text_identifiers():
    return MEASURED.head(80).assign(a=[f"key-{row:x}-k" for row in range(80)]), {}


def few_states():
    table = pd.DataFrame({label: graded(SCORES[label], 3) for label in "bcd"})
    return table.assign(a=graded(SCORES.a, 9), e=graded(SCORES.a + NOISE[0], 3)), {}


def coded_tables():
    table = pd.DataFrame({label: scrambled(graded(SCORES[label], 5)) for label in "abc"})
    return table.assign(d=graded(SCORES.d, 3)), {}


def spread_amounts():
    """Dozens of values in a bell, each with an effect of its own."""
    values = (WHOLE - WHOLE.min()).clip(0, 59)
    return pd.DataFrame({"a": values, "b": NOISE[0, values] + 0.3 * NOISE[1]}), {}


def long_tails():
    """A series whose shocks have long tails."""
    drift = SCORES.ewm(alpha=0.3).mean()
    return np.sinh(4 * drift).assign(time=range(ROWS)), {"time": "time"}


CASES = {
    "header lines": header_lines,
    "line of totals": lambda: (pd.concat([MEASURED, MEASURED.sum().to_frame().T]), {}),
    "labelled numbers": beside_measurements(pd.Categorical(WHOLE)),
    "gap marks": beside_measurements(ANSWERS.mask(SOME, "?")),
    "stray text": beside_measurements(WHOLE.astype(str).mask(SOME, "refused")),
    "spellings": beside_measurements(ANSWERS.mask(SOME, ANSWERS.str.upper())),
    "quantities": beside_measurements(WHOLE.map("{} kg".format)),
    "standard times": beside_measurements(DATES.dt.strftime("%Y-%m")),
    "local dates": beside_measurements(DATES.dt.strftime("%d/%m/%Y")),
    "written months": beside_measurements(DATES.dt.strftime("%B %Y")),
    "ambiguous dates": beside_measurements(DATES.dt.strftime("%m/%d/%y")),
    "gap codes": beside_measurements(MEASURED.a.mask(SOME, -999)),
    "common codes": beside_measurements(MEASURED.a.where(SOME, -1)),
    "top codes": top_codes,
    "numbered identifiers": beside_measurements(np.random.default_rng(0).permutation(ROWS)),
    "text identifiers": text_identifiers,
    "rare values": beside_measurements([f"w{row % 200}" for row in range(ROWS)]),
    "numbers with text": beside_measurements(WHOLE.astype(str).mask(WHOLE > 65, "65+")),
    "skewed amounts": beside_measurements(
        np.round(10 * 1.25 ** scrambled(graded(SCORES.a, 30))).astype(int)
    ),
    "few states": few_states,
    "coded tables": coded_tables,
    "rough numbers": beside_measurements(scrambled(graded(SCORES.a, 12))),
    "spread amounts": spread_amounts,
    "wild values": beside_measurements(MEASURED.a.mask(MEASURED.index % 200 == 0, 1234.5)),
    "long tails": long_tails,
}
