"""`auto` for one output, written to be read: dicts, floats and nothing of the product's.

It starts where scaling ends, so x is a dict of scaled values. The key None is the intercept.
"""

import math
from collections import defaultdict

import numpy as np


def sigmoid(z):
    return 1 / (1 + math.exp(-z))


def implicit_step(z, y, variance):
    """a − y and a(1 − a) where the step lands: Newton's method on m = variance · |a − y|."""
    sign = 2 * y - 1
    move = min(max(-sign * z, 0), variance * sigmoid(-sign * z))
    for _ in range(8):
        miss = sigmoid(-sign * z - move)
        correction = (variance * miss - move) / (1 + variance * miss * (1 - miss))
        move += correction
        if abs(correction) < 0.5:
            break
    return -sign * move / variance, miss * (1 - miss)


class SgdLane:
    def __init__(self, rate):
        self.rate, self.weights = rate, defaultdict(float)

    def logit(self, x, baseline):
        return baseline + sum(self.weights[name] * x[name] for name in x)

    def learn(self, x, z, y, weight):
        eta = min(self.rate * weight, 4 / sum(value**2 for value in x.values()))
        for name in x:
            self.weights[name] -= eta * (sigmoid(z) - y) * x[name]


class BayesianLane:
    """Each weight is a belief whose variance is its η."""

    def __init__(self, prior_variance, drift, growth=0):
        self.priors = defaultdict(lambda: prior_variance, {None: 10.0})
        self.drift, self.growth = drift, growth
        self.weights, self.doubts = defaultdict(float), defaultdict(lambda: 1.0)

    def logit(self, x, _baseline):
        return sum(self.weights[name] * x[name] for name in x)

    def learn(self, x, z, y, weight):
        grown = {name: self.growth * self.weights[name] ** 2 * (name is not None) for name in x}
        variances = {name: (self.priors[name] + grown[name]) * self.doubts[name] for name in x}
        of_logit = weight * sum(variances[name] * x[name] ** 2 for name in x)
        error, curvature = implicit_step(z, y, of_logit)
        gain = weight * curvature / (1 + curvature * of_logit)
        for name, variance in variances.items():
            self.weights[name] -= variance * weight * error * x[name]
            doubt = self.doubts[name] * max(0, 1 - gain * variance * x[name] ** 2)
            self.doubts[name] = doubt + self.drift * (1 - doubt)


class PlainLane:
    def __init__(self, lane, derived):
        self.lane, self.plain = lane, lambda x: {k: v for k, v in x.items() if k not in derived}

    def logit(self, x, baseline):
        return self.lane.logit(self.plain(x), baseline)

    def learn(self, x, z, y, weight):
        self.lane.learn(self.plain(x), z, y, weight)


class Mix:
    """A Bayesian logistic regression on how far each lane is from the baseline, and on 1."""

    def __init__(self, lanes):
        self.coefficients = np.array([1 / lanes] * lanes + [0])
        self.covariance = 0.2 * np.eye(lanes + 1)
        self.covariance[:lanes, :lanes] += 0.2 / lanes**2 - 0.2 / lanes

    def learn(self, inputs, baseline, y, weight, delay):
        direction = self.covariance @ inputs
        of_logit = weight * direction @ inputs
        error, curvature = implicit_step(baseline + self.coefficients @ inputs, y, of_logit)
        gain = weight * min(curvature / (1 + curvature * of_logit), 0.5 / of_logit)
        self.coefficients -= weight * error * direction
        self.covariance -= gain * np.outer(direction, direction)
        drift = 1e-4 * abs(error) / (1 + delay) / (1 + (inputs / 10) ** 2)
        self.covariance += np.diag(drift * (0.2 - self.covariance.diagonal()))


class Auto:
    def __init__(self, derived=()):
        """`derived` are the names of the derived features, if there are any."""
        bayesian = [BayesianLane(0.1, 1e-5), BayesianLane(2.0, 0), BayesianLane(0.5, 0.03)]
        self.lanes = [SgdLane(0.1), *(PlainLane(lane, derived) for lane in bayesian)]
        if derived:
            self.lanes += [BayesianLane(0.005, 1e-5, growth=5), BayesianLane(1.0, 0, growth=1)]
        self.mix = Mix(len(self.lanes))
        self.steps, self.class_weights, self.debt = 0, [0.0, 0.0], 0.0

    def predict(self, x):
        """The logit, and what `learn` must be told of it when the label comes."""
        x, unit = {None: 1.0} | x, self._mean_weight()
        negatives, positives = (0.5 + weight / unit for weight in self.class_weights)
        baseline = math.log(positives / negatives)
        inputs = np.array([*(lane.logit(x, baseline) - baseline for lane in self.lanes), 1])
        return baseline + self.mix.coefficients @ inputs, (inputs, baseline, self.steps)

    def learn(self, x, y, weight, published):
        """The lanes learn from what they say now. The mix learns from what was published."""
        inputs, baseline, _ = self.predict(x)[1]
        if self.steps:
            mean, limit = self._mean_weight(), min(max(self.steps / 20, 100), 5000)
            weight = min(weight, mean * min(max(limit - self.debt, 4), 1000))
            self.debt = max(0, self.debt + weight / mean - 4)
        self.class_weights[int(y)] += weight
        self.steps += 1
        weight /= self._mean_weight()
        for lane, distance in zip(self.lanes, inputs[:-1], strict=True):
            lane.learn({None: 1.0} | x, baseline + distance, y, weight)
        inputs, baseline, step = published
        weight *= ((step + 1) / self.steps) ** 4
        self.mix.learn(inputs, baseline, y, weight, delay=self.steps - 1 - step)

    def _mean_weight(self):
        return sum(self.class_weights) / self.steps if self.steps else 1.0
