"""Formulas as their papers state them, in float64, to hold the fast versions against."""

import numpy as np


def advantages(reward, value, next_value, terminated, truncated, gamma, gae_lambda):
    """Each step's sum of discounted TD errors, forwards to the end of its episode."""
    errors = np.float64(reward) + gamma * np.float64(next_value) * ~terminated - value
    result = np.zeros(errors.shape)
    for start in range(len(errors)):
        running = np.ones(errors.shape[1:], bool)
        for later in range(start, len(errors)):
            result[start] += running * (gamma * gae_lambda) ** (later - start) * errors[later]
            running &= ~(terminated[later] | truncated[later])
    return result


class Optimizer:
    """Adam, RMSProp or momentum on one vector, with a clipped gradient and decoupled decay."""

    def __init__(self, settings):
        self.settings, self.first, self.second, self.steps = settings, 0.0, 0.0, 0

    def step(self, weights, gradient, lr):
        s, gradient = self.settings, np.float64(gradient)
        if s.max_grad_norm:
            gradient *= min(1, s.max_grad_norm / np.linalg.norm(gradient))
        self.steps += 1
        self.second = s.beta2 * self.second + (1 - s.beta2) * gradient**2
        if s.optimizer == "adam":
            self.first = s.beta1 * self.first + (1 - s.beta1) * gradient
            spread = np.sqrt(self.second / (1 - s.beta2**self.steps))
            direction = self.first / (1 - s.beta1**self.steps) / (spread + s.epsilon)
        elif s.optimizer == "rmsprop":
            direction = gradient / (np.sqrt(self.second) + s.epsilon)
        else:
            direction = self.first = s.beta1 * self.first + gradient
        return weights - lr * (direction + s.weight_decay * weights)
