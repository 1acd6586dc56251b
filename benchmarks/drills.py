"""Trained models and the ways in which their inputs break, for the benchmark of causes and for the tests."""

import numpy as np
import pandas as pd
from pandas.api.types import is_numeric_dtype
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression

FEATURES = [f"x{number}" for number in range(22)] + ["country", "device"]
USED, COMPANIONS, IGNORED = FEATURES[:8], FEATURES[8:16], FEATURES[16:22]
WEIGHTS = np.array([1.1, -0.9, 0.8, 0.7, -0.6, 0.5, 0.4, 0.3])
FAULTS = ("null", "units", "stuck", "spike")
FLAGGED = 0.004
LEAST_USE = 0.3  # a model uses a feature if shuffling it moves the scores by so many of their standard deviations
START = np.datetime64("2026-01-05")


class World:
    """Eight features decide fraud, and they correlate. Each has a close companion, and six more are noise."""

    def __init__(self, seed, kind="trees"):
        self.rng, self.kind = np.random.default_rng(seed), kind
        rows = self.rows(60_000)
        self._medians = rows[FEATURES[:22]].median()
        trees = HistGradientBoostingClassifier(max_iter=60, max_depth=4, random_state=seed)
        self._model = (trees if kind == "trees" else LogisticRegression()).fit(self._inputs(rows), rows["label"])
        self.threshold = float(np.quantile(self.score(self.rows(60_000)), 1 - FLAGGED))

    def rows(self, count, drift=None):
        """`drift` moves some features by so many standard deviations, and fraud follows as it would."""
        rng = self.rng
        used = np.sqrt(0.8) * rng.normal(size=(count, 8)) + np.sqrt(0.2) * rng.normal(size=(count, 1))
        values = np.hstack([used, 0.8 * used + 0.6 * rng.normal(size=(count, 8)), rng.normal(size=(count, 6))])
        values += [(drift or {}).get(name, 0) for name in FEATURES[:22]]
        country = rng.choice(["de", "fr", "us", "br"], count, p=[0.4, 0.3, 0.2, 0.1])
        log_odds = values[:, :8] @ WEIGHTS + 0.8 * (country == "br") - 6
        values[:, ::2] = 40 * np.exp(0.7 * values[:, ::2])  # half of them are amounts
        rows = pd.DataFrame(values, columns=FEATURES[:22])
        rows["label"] = (rng.random(count) < 1 / (1 + np.exp(-log_odds))).astype(int)
        return rows.assign(country=country, device=rng.choice(["ios", "android", "web"], count))

    def score(self, rows):
        return self._model.predict_proba(self._inputs(rows))[:, 1]

    def days(self, first, count, per_day=4000, drift=None, fault=None, feature=None):
        """Scored rows without labels. The model is given what the monitor is given."""
        rows = self.rows(count * per_day, drift).drop(columns="label")
        if fault in FAULTS:
            values = rows[feature]
            riskiest = values.quantile(0.9999 if WEIGHTS[USED.index(feature)] > 0 else 0.0001)
            broken = {
                "null": np.nan,
                "units": values * self.rng.choice([0.01, 100]),
                "stuck": values.quantile(self.rng.uniform(0.1, 0.9)),
                "spike": values.mask(
                    self.rng.random(len(rows)) < 0.01,
                    riskiest * (30 if riskiest > 10 else 0.001 if values.min() > 0 else 3),
                ),
            }
            rows[feature] = broken[fault]
        scores = self.score(rows)
        times = START + np.repeat(np.arange(first, first + count), per_day).astype("m8[D]")
        return rows.assign(score=np.minimum(scores, 0.9 * self.threshold) if fault == "cap" else scores, time=times)

    def harmless_drift(self, but):
        """Two ignored features move far, a companion clearly, and a used one a little."""
        rng = self.rng
        sizes = zip(
            [*rng.choice(IGNORED, 2, replace=False), rng.choice(COMPANIONS), rng.choice([x for x in USED if x != but])],
            (3.0, 1.0, 0.7, 0.15),
            strict=True,
        )
        return {name: size * rng.choice([-1, 1]) for name, size in sizes}

    def _inputs(self, rows):
        numbers = rows[FEATURES[:22]].fillna(self._medians).to_numpy(copy=True)
        numbers[:, ::2] = np.log(numbers[:, ::2] / 40)
        return np.column_stack([numbers, rows["country"] == "br"])


class StreamModel:
    """Trees that are fitted on the features of a real stream. They take a missing or unknown value for a usual one."""

    def __init__(self, rows, features, rng):
        self._features, self._rng = features, rng
        self._rate = rows["label"].mean()
        self._rates = {name: self._rates_of(rows, name) for name in features if not is_numeric_dtype(rows[name])}
        self._medians = rows[[name for name in features if name not in self._rates]].median()
        trees = HistGradientBoostingClassifier(max_iter=40, max_depth=4, random_state=0)
        self._trees = trees.fit(self._inputs(rows), rows["label"])
        sample = rows.sample(min(len(rows), 5000), random_state=rng)
        scores = self.scored(sample)["score"]
        shuffled = {name: self.scored(sample.assign(**{name: rng.permutation(sample[name])})) for name in features}
        moves = {name: (each["score"] - scores).std() / scores.std() for name, each in shuffled.items()}
        self.used = [name for name in features if moves[name] > LEAST_USE]

    def scored(self, rows):
        return rows.assign(score=self._trees.predict_proba(self._inputs(rows))[:, 1])

    def broken(self, rows, feature, fault, share):
        """Give the fault's name and the rows. Numbers change their units where texts take a new code."""
        values, rng = rows[feature], self._rng
        is_text = feature in self._rates
        if fault == "units or code":
            fault = "new code" if is_text else "units"
        values = values.astype(object if is_text else float)
        wrong = {"null": np.nan, "stuck": rng.choice(values.dropna().unique()), "new code": "n/k"}.get(fault)
        wrong = values * rng.choice([0.01, 100]) if fault == "units" else wrong
        return fault, rows.assign(**{feature: values.mask(rng.random(len(rows)) < share, wrong)})

    def _rates_of(self, rows, name):
        labels = rows.groupby(name, observed=True)["label"]
        return ((labels.sum() + 20 * self._rate) / (labels.count() + 20)).to_dict()

    def _inputs(self, rows):
        rates = {name: rows[name].astype(object).map(of).astype(float) for name, of in self._rates.items()}
        inputs = rows[self._features].assign(**rates).astype(float)
        return inputs.fillna(self._medians).fillna(self._rate).to_numpy()
