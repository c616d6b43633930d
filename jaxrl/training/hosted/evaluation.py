import contextlib

from jaxrl.training.scoring import Evaluator


def open_evaluator(agent, device):
    return contextlib.nullcontext(Evaluator(agent, device))
