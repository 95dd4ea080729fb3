"""Learn a graph from a CSV file, or from a real survey if none is named.

Writes the picture to graph.png, and a page with all the evidence to graph.html.
"""

import argparse
import sys
import warnings
from pathlib import Path

import pandas as pd
from statsmodels.datasets import anes96

import lowcit

PICTURE, PAGE = "graph.png", "graph.html"


def read_survey() -> pd.DataFrame:
    """Voters in the American National Election Study of 1996, which is in the public domain."""
    print("The American National Election Study of 1996, in tiers: background, views, vote\n")
    names = {
        "age": "age",
        "educ": "education",
        "income": "income",
        "popul": "town size",
        "TVnews": "TV news",
        "selfLR": "conservative",
        "ClinLR": "sees Clinton as right",
        "DoleLR": "sees Dole as right",
        "PID": "Republican",
        "vote": "vote",
    }
    survey = anes96.load_pandas().data[list(names)].rename(columns=names)
    return survey.assign(vote=survey["vote"].map({0: "Clinton", 1: "Dole"}))


def learn_and_draw(path: str | None) -> None:
    if path is None:
        survey, background = read_survey(), ["age", "education", "income", "town size"]
        views = survey.columns.drop([*background, "vote"]).tolist()
        known = lowcit.Knowledge(tiers=[background, views, ["vote"]], exogenous=["age"])
        result = lowcit.learn(survey, knowledge=known)
    else:
        result = lowcit.learn(pd.read_csv(path, low_memory=False))
    print(result)
    result.plot().figure.savefig(PICTURE, dpi=150)
    Path(PAGE).write_text(result.to_html(), "utf-8")
    print(f"\nThe picture is in {PICTURE}, and a page to show others in {PAGE}.")


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("csv", nargs="?", help="a UTF-8 file with a header and a row for each case")
path = parser.parse_args().csv
source = path or "The survey"
with warnings.catch_warnings():
    warnings.showwarning = lambda message, *_: print(f"Note: {message}", file=sys.stderr)
    try:
        learn_and_draw(path)
    except UnicodeError:
        sys.exit(f"{source}: This is not UTF-8 text. Save the table as 'CSV UTF-8'.")
    except OSError as error:
        sys.exit(f"{error.filename or source}: {error.strerror or error}")
    except ValueError as error:
        sys.exit(f"{source}: {' '.join(str(error).split())}")
