"""Segments in a table of customers, with no count given and no encoding by hand.

    pip install pandas matplotlib
    python examples/customers.py [FILE.csv]

Without a file, the table is generated from four kinds of customer.
"""

import sys

import numpy as np
import pandas as pd

import gpuclust

# Share, age, monthly spend, days since joining, usual plan and channel, chance of paying by debit
KINDS = [
    (0.35, 23, 12, 200, "free", "app", 0.1),
    (0.30, 41, 70, 1100, "family", "web", 0.8),
    (0.25, 68, 30, 2600, "basic", "phone", 0.9),
    (0.10, 45, 420, 1900, "business", "web", 0.2),
]


def generate(n=5000, seed=0):
    """A table with unlike units, a skewed column, dates, irrelevant columns and gaps; each kind."""
    rng = np.random.default_rng(seed)
    share, age, spend, days, plan, channel, debit = map(np.array, zip(*KINDS, strict=True))
    kind = rng.choice(len(KINDS), n, p=share)
    tenure = rng.gamma(days[kind] / 20, 20)

    def mostly(usual):
        return usual[np.where(rng.random(n) < 0.85, kind, rng.permutation(kind))]

    table = pd.DataFrame({
        "age": rng.normal(age[kind], 4).round(),
        "spend": rng.lognormal(np.log(spend[kind]), 0.25).round(2),
        "joined": pd.Timestamp("2025-01-01") - pd.to_timedelta(tenure.round(), "D"),
        "plan": mostly(plan),
        "channel": mostly(channel),
        "direct debit": rng.random(n) < debit[kind],
        "region": rng.choice(["north", "south", "east", "west"], n),
        "newsletter": rng.random(n) < 0.5,
    })  # fmt: skip
    return table.mask(rng.random(table.shape) < 0.02), kind


def main(path=None, picture="customers.png"):
    table = pd.read_csv(path) if path else generate()[0]
    model = gpuclust.SpectralClustering(metric="mixed").fit(table)
    print(gpuclust.describe(table, model.labels_))
    print("Other counts worth a look:", model.levels_)
    if model.n_clusters_ > 1:
        gpuclust.plot.profiles(table, model.labels_).figure.savefig(picture)
        print("Wrote", picture)
    return model


if __name__ == "__main__":
    main(*sys.argv[1:])
