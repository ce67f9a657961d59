import numpy as np
import pandas as pd
import pytest

from gpuclust.cli import main


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    """Runs a command line in a folder of its own, and gives the summary or the error."""
    monkeypatch.chdir(tmp_path)

    def command(line, status=0):
        assert main(line.split()) == status
        out, err = capsys.readouterr()
        return err if status else {row[:9].strip(): row[10:] for row in out.splitlines()}

    return command


@pytest.fixture
def birds():
    """Three species in unlike units, with a sex that shifts each measure, and a few gaps."""
    rng = np.random.default_rng(0)
    species, is_male = np.repeat([0, 1, 2], [150, 120, 70]), rng.random(340) < 0.5
    means = np.array([[39, 18.5, 190, 3700], [47, 15, 217, 5100], [50, 18.5, 196, 3700]])
    spread = rng.normal(size=(340, 4)) + is_male[:, None] - 0.5
    frame = pd.DataFrame(
        (means[species] + spread * [2, 0.8, 5, 330]).round(1),
        columns=["bill_mm", "depth_mm", "wing_mm", "mass_g"],
    )
    frame.insert(0, "Sample Number", np.r_[1:151, 1:121, 1:71])
    frame["island"] = np.array(["North", "South", "West"])[
        np.where(species, species, rng.integers(3, size=340))
    ]
    frame["sex"], frame["year"] = np.where(is_male, "male", "female"), rng.integers(2007, 2010, 340)
    frame["seen"] = [f"2008-11-{day}" for day in rng.integers(10, 30, 340)]
    frame.loc[[3, 200], ["bill_mm", "mass_g", "sex"]] = None
    return frame.assign(species=species)
