"""The evidence on the LIFTPNL paper's five claims, as Markdown, from its two finished studies.

python experiments/liftpnl_claims.py results/liftpnl_test results/liftpnl_validation
"""

import argparse
from pathlib import Path

import pandas as pd
from common import show

from mljax import stats

RIVALS = {"br": "BR", "llsf": "LLSF", "lift": "LIFT", "liftace": "LIFTACE"}
RULES = {"test": "LIFTPNL†", "validation": "LIFTPNL"}


def read(folder: Path, rule: str) -> pd.DataFrame:
    records = pd.read_csv(folder / "report" / "results.csv")
    return records.assign(learner=records.learner.map({**RIVALS, "liftpnl": RULES[rule]}))


def pivot(records: pd.DataFrame, values: str) -> pd.DataFrame:
    return records.pivot_table(values, ["metric", "data"], "learner", sort=False)


def ranks(means: pd.DataFrame) -> pd.DataFrame:
    """Mean ranks per metric and overall, with each metric's Friedman test."""
    tests = {
        metric: stats.friedman(table.to_numpy().round(6), higher_is_better=True)
        for metric, table in means.groupby("metric", sort=False)
    }
    table = pd.DataFrame({m: test.mean_ranks for m, test in tests.items()}, means.columns).T
    table.loc["all six"] = table.mean()
    p_values = [f"{test.p_value:.2f}" for test in tests.values()]
    return table.map("{:.2f}".format).assign(**{"Friedman p": [*p_values, ""]})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    for rule in RULES:
        parser.add_argument(rule, type=Path, help=f"the study with K chosen on {rule} rows")
    folders = vars(parser.parse_args())
    both = pd.concat(read(folders[rule], rule) for rule in RULES)
    means, spreads = pivot(both, "mean"), pivot(both, "std")

    for rule, name in RULES.items():
        compared = means[[*RIVALS.values(), name]]
        show(f"Mean ranks with K chosen on {rule} rows:", ranks(compared))
        print(f"Times best: {compared.idxmax(axis=1).value_counts().to_dict()}\n")

    leads = pd.DataFrame(
        {
            f"{name} − {rival}": means[name] - means[rival]
            for rival in ("LIFTACE", "LIFT")
            for name in RULES.values()
        }
    )
    by_metric = leads.groupby("metric", sort=False).mean()
    by_metric.loc["all six"] = leads.mean()
    by_metric = by_metric.map("{:+.4f}".format)
    by_metric.loc["times ahead, of 36"] = (leads > 0).sum().astype(str)
    show("LIFTPNL's lead, as a mean over the data sets:", by_metric)

    entries = means.map("{:.3f}".format) + " ± " + spreads.map("{:.3f}".format)
    for metric, table in entries.groupby("metric", sort=False):
        show(f"### `{metric}`", table.droplevel("metric"))


if __name__ == "__main__":
    main()
