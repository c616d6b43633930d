"""Warnings about settings that have no effect."""

import pytest

from jaxrl import load_config, make_ppo
from jaxrl.training.notes import note_unused_settings


def unused(settings):
    notes = note_unused_settings(make_ppo(None, load_config(*settings.split())))
    return [note.split()[0] for note in notes]


@pytest.mark.parametrize(
    ("settings", "keys"),
    [
        ("ppo.entropy_end=0.001", ["ppo.entropy_end"]),
        ("ppo.entropy_end=0.001 ppo.entropy_schedule=linear", []),
        ("actor.optimizer=sgd actor.beta1=0.5 actor.beta2=0.9", ["actor.beta2"]),
        ("actor.memory_size=8 ppo.sequence_length=4", ["actor.memory_size", "ppo.sequence_length"]),
        ("actor.memory=gru actor.memory_size=8 ppo.sequence_length=4", []),
        ("ppo.shared_trunk=true actor.memory=gru critic.memory=lstm", ["critic.memory"]),
        ("ppo.shared_trunk=true actor.hidden=[8] critic.hidden=[8]", []),
        ("sweep.actor.initial_std=[0.5,1]", ["actor.initial_std"]),
        ("env.id=Pendulum-v1 sweep.actor.initial_std=[0.5,1]", []),
        ("exp=coverage actor.memory_size=8", ["actor.memory_size"]),
        ("exp=coverage actor.memory_size=8 agents.robot_1.actor.memory=gru", []),
        ("exp=car_mlagents", []),
    ],
)
def test_a_setting_without_effect_is_named(settings, keys):
    assert unused(settings) == keys
