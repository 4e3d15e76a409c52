import numpy as np
import pandas as pd
import pytest

import histo_assets as ha
from histo_assets_tests.support import histo_here


@pytest.fixture
def cohort():
    """Synthetic features and metadata of 60 lungs, one for each donor."""
    rng, ids = np.random.default_rng(0), [f"S{number:02}" for number in range(60)]
    age = rng.integers(20, 80, len(ids))
    values = np.outer(age + rng.normal(0, 6, len(ids)), rng.normal(size=40)) + rng.normal(0, 60, (60, 40))
    features = pd.DataFrame(values, pd.Index(ids, name="slide_id"), [f"f{i}" for i in range(40)])
    donors = [f"P-{own[1:]}" for own in ids]
    return features, pd.DataFrame({"slide_id": ids, "donor_id": donors, "tissue": "Lung", "age": age})


@pytest.fixture(params=["command", "python"])
def fit_into(request):
    """Fits files into a folder, and gives what was said. Either way, a refusal is a `HistoError`."""

    def by_command(features, metadata, out):
        return histo_here("fit", features, "--metadata", metadata, "--out", out, "--permutations", 0).output

    def by_python(features, metadata, out):
        fitted = ha.fit(features, metadata, permutations=0)
        fitted.write(out)
        return repr(fitted)

    return by_command if request.param == "command" else by_python
