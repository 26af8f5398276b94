import numpy as np
import pandas as pd
import pytest
from estimators import REGRESSORS, each, sample
from sklearn.base import BaseEstimator
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import steadfit

CLASSES = [
    value
    for value in map(steadfit.__dict__.get, steadfit.__all__)
    if isinstance(value, type) and issubclass(value, BaseEstimator)
]


@pytest.mark.filterwarnings("ignore")
@each([model() for model in CLASSES])
def test_check_estimator(model):
    results = check_estimator(model, on_fail=None)
    assert len(results) > 30
    assert {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"} == {}


@each(REGRESSORS)
def test_grid_search_over_a_pipeline_of_frames(model):
    X, y = sample()
    pipeline = make_pipeline(StandardScaler(), model).set_output(transform="pandas")
    grid = {f"{pipeline.steps[-1][0]}__fit_intercept": [False, True]}
    search = GridSearchCV(pipeline, grid, cv=2, error_score="raise")
    best = search.fit(pd.DataFrame(X, columns=list("abcde")), y + 50).best_estimator_[-1]
    assert best.fit_intercept
    assert best.feature_names_in_.tolist() == list("abcde")


@pytest.mark.parametrize("factoriser", [steadfit.NMF(2), steadfit.NMFCV()])
def test_factorisers_give_named_frames(factoriser):
    X, y = sample()
    frame = pd.DataFrame(X, columns=list("abcde"), index=np.arange(90) + 7)
    pipeline = make_pipeline(factoriser, steadfit.Ridge()).set_output(transform="pandas")
    scores = pipeline.fit(frame, y)[0].transform(frame)
    assert scores.index.equals(frame.index)
    assert scores.columns.tolist() == pipeline[-1].feature_names_in_.tolist()
