"""One whole update, against PPO written plainly on the whole buffer at once.

An update that equals it pairs every sample's observation, action, flags and targets rightly.
"""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import plain
import pytest
from jax.flatten_util import ravel_pytree
from jax.sharding import Mesh, PartitionSpec
from probes import KEY, Quiz, assert_trees_close, configure, jitter, quick_jit

import jaxrl

COMMON = """
    ppo.epochs=3 ppo.gamma=0.9 ppo.gae_lambda=0.8 ppo.entropy=0.05 ppo.entropy_schedule=linear
    ppo.clip=0.1 ppo.clip_schedule=linear ppo.clip_end=0.02 rewards.extrinsic.strength=2
    rewards.bonus.strength=0.5 rewards.bonus.gamma=0.5 rewards.bonus.cap=0.3
"""
SETTINGS = {
    # A CPU works through a minibatch of this size in slices.
    "separate, normalised, large": """
        env.num_envs=128 ppo.rollout_steps=32 ppo.minibatch_size=4096 total_steps=16384
        actor.hidden=[128,128] actor.lr=3e-3 actor.epsilon=1e-3 actor.max_grad_norm=0.1
        critic.hidden=[256] critic.lr=1e-3 critic.epsilon=1e-3 critic.optimizer=rmsprop
        critic.beta2=0.9 critic.activation=swish
    """,
    "shared, raw, small": """
        env.num_envs=8 ppo.rollout_steps=16 ppo.minibatch_size=128 total_steps=512
        ppo.shared_trunk=true ppo.ratio=per_action ppo.value_clip=0.05 ppo.target_kl=1000
        ppo.normalize_observations=false ppo.normalize_rewards=false env.params.offset=0
        ppo.normalize_advantages=false actor.hidden=[16] actor.optimizer=sgd actor.lr=0.35
        actor.weight_decay=0.1 critic.lr=0.02 critic.max_grad_norm=null
    """,
}


def flat(tree):
    return jax.tree.map(lambda x: np.reshape(x, (-1, *x.shape[2:])), tree)


class Case:
    """A learner a quarter into its run, with fresh optimisers and a rollout to learn from."""

    def __init__(self, name):
        self.config = configure(COMMON, SETTINGS[name])
        self.agent = agent = jaxrl.make_ppo(Quiz(), self.config)
        self.learner, self.hyper = agent.learner, agent.learner.hyper
        self.learn = quick_jit(functools.partial(agent.learner.learn, KEY))
        self.value, collect = quick_jit(agent.learner.value), quick_jit(agent.collect)
        self.gradient = quick_jit(jax.grad(self.objective, has_aux=True))

        start = jax.device_get(quick_jit(agent.init)(KEY))
        self.first_trajectory = jax.device_get(collect(KEY, start)[1])
        learned = jax.device_get(self.learn(start.learner, self.first_trajectory, self.hyper)[0])
        self.state = learned._replace(
            params=jitter(learned.params, 0.05), opt_state=start.learner.opt_state
        )
        played = collect(jax.random.key(1), start._replace(learner=self.state))
        self.trajectory = jax.device_get(played[1])

    def estimate(self, trajectory):
        """Values and advantages `[B, streams]`."""
        value, next_value = (
            np.asarray(self.value(self.state, flat(seen))).reshape(*trajectory.valid.shape, 2)
            for seen in (trajectory.observation, trajectory.next_observation)
        )
        rewards, flags = trajectory.rewards, (trajectory.terminated, trajectory.truncated)
        streams = [(2 * rewards["extrinsic"], 0.9), (np.clip(rewards["bonus"] / 2, -0.3, 0.3), 0.5)]
        advantages = [
            plain.advantages(reward, value[..., i], next_value[..., i], *flags, gamma, 0.8)
            for i, (reward, gamma) in enumerate(streams)
        ]
        return flat((value, np.stack(advantages, -1)))

    def objective(self, params, samples, old_value, target, advantage):
        ppo, state = self.config.ppo, self.state._replace(params=params)
        per_action, units = ppo.ratio == "per_action", state.return_moments
        policy = self.learner.policy(state, samples.observation)
        value = self.learner.value(state, samples.observation)
        if ppo.normalize_rewards:
            value = (value - units.mean) / jnp.sqrt(units.variance)
        change = policy.log_prob(samples.action) - samples.log_prob
        joint = change.sum(1, keepdims=True)
        ratio = jnp.exp(change if per_action else joint)
        held = jnp.where(advantage > 0, jnp.minimum(ratio, 1.08), jnp.maximum(ratio, 0.92))
        errors = (value - target) ** 2
        if ppo.value_clip:
            near = jnp.clip(value, old_value - ppo.value_clip, old_value + ppo.value_clip)
            errors = jnp.maximum(errors, (near - target) ** 2)
        terms = {
            "loss/policy": -held * advantage,
            "loss/value": errors,
            "policy/entropy": policy.entropy(per_action)[:, None],
            "policy/kl": jnp.expm1(joint) - joint,
            "policy/clip_fraction": jnp.abs(ratio - 1) > 0.08,
        }
        means = {name: jnp.mean(x.mean(1), where=samples.valid) for name, x in terms.items()}
        total = means["loss/policy"] + 0.5 * means["loss/value"] - 0.0375 * means["policy/entropy"]
        return total, means

    def plain_update(self, trajectory, units, epochs=3):
        """The weights after some epochs, and each epoch's metrics. `units` scale the targets."""
        value, advantages = self.estimate(trajectory)
        samples, target, advantage = flat(trajectory), value + advantages, advantages.sum(1)
        if self.config.ppo.normalize_rewards:
            target = (target - units.mean) / np.sqrt(units.variance)
        if self.config.ppo.normalize_advantages:
            counted = advantage[samples.valid]
            advantage = (advantage - counted.mean()) / counted.std()
        params, history = dict(self.state.params), []
        optimizers = {name: plain.Optimizer(getattr(self.config, name)) for name in params}
        for _ in range(epochs):
            gradient, means = self.gradient(params, samples, value, target, advantage[:, None])
            history.append(jax.device_get(means))
            for name, optimizer in optimizers.items():
                weights, rebuild = ravel_pytree(params[name])
                slope, lr = ravel_pytree(gradient[name])[0], 0.75 * optimizer.settings.lr
                params[name] = rebuild(np.float32(optimizer.step(np.asarray(weights), slope, lr)))
        return params, history

    def assert_same_change(self, params, expected):
        changes = (jax.tree.map(np.subtract, new, self.state.params) for new in (params, expected))
        assert_trees_close(*changes, 5e-3)


make_case = functools.cache(Case)


@pytest.mark.parametrize("columns_left_out", [0, 3])
@pytest.mark.parametrize("name", SETTINGS)
def test_an_update_equals_plain_ppo(name, columns_left_out):
    case = make_case(name)
    valid = case.trajectory.valid & (np.arange(case.config.env.num_envs) % 8 >= columns_left_out)
    rewards = jax.tree.map(lambda x: np.where(valid, x, np.float32(50)), case.trajectory.rewards)
    trajectory = case.trajectory._replace(valid=valid, rewards=rewards)
    assert (trajectory.terminated & valid).any() and (trajectory.truncated & valid).any()

    after, metrics = jax.device_get(case.learn(case.state, trajectory, case.hyper))
    expected, history = case.plain_update(trajectory, after.return_moments)
    case.assert_same_change(after.params, expected)
    assert history[0]["policy/kl"] < 1e-6 and history[-1]["policy/clip_fraction"] > 0.05

    value, advantage = (x[flat(valid), 0] for x in case.estimate(trajectory))
    wanted = {metric: np.mean([epoch[metric] for epoch in history]) for metric in history[0]} | {
        "value/explained_variance": 1 - advantage.var() / (value + advantage).var(),
        "episode/q0": value[trajectory.episode_start[valid]].mean() / 2,
        "reward/extrinsic": 2 * rewards["extrinsic"][valid].mean(),
        "schedule/clip": 0.08,
        "schedule/entropy": 0.0375,
        "schedule/actor_lr": 0.75 * case.config.actor.lr,
        "schedule/critic_lr": 0.75 * case.config.critic.lr,
    }
    reported = {metric: float(np.divide(*metrics[metric])) for metric in wanted}
    assert reported == pytest.approx(wanted, rel=2e-3, abs=1e-5)


def test_actor_and_critic_on_a_device_each_learn_what_they_do_together():
    case = make_case("separate, normalised, large")
    learner = case.agent.placed(jaxrl.Placement("cpu", "devices", workers=2)).learner
    assert learner.trains_apart
    apart = jax.shard_map(
        functools.partial(learner.learn, KEY),
        mesh=Mesh(np.array(jax.devices("cpu")[:2]), ("devices",)),
        in_specs=PartitionSpec(),
        out_specs=PartitionSpec(),
        check_vma=False,
    )
    arguments = case.state, case.trajectory, case.hyper
    after, metrics = jax.device_get(quick_jit(apart)(*arguments))
    expected, wanted = jax.device_get(case.learn(*arguments))
    case.assert_same_change(after.params, expected.params)
    assert_trees_close((after, metrics), (expected, wanted), 2e-3)


def test_four_shards_of_a_batch_learn_what_one_device_does_from_all_of_it():
    case = make_case("separate, normalised, large")
    learner = case.agent.placed(jaxrl.Placement("cpu", "devices", shards=4)).learner
    whole = PartitionSpec()
    sharded = jax.shard_map(
        lambda *arguments: learner.learn(KEY, *arguments)[0],
        mesh=Mesh(np.array(jax.devices("cpu")[:4]), ("devices",)),
        in_specs=(whole, PartitionSpec(None, "devices"), whole),
        out_specs=whole,
        check_vma=False,
    )
    # The first shard has no sample that counts, and the second only some.
    valid = case.trajectory.valid & (np.arange(128) >= 40)
    arguments = case.state, case.trajectory._replace(valid=valid), case.hyper
    after, expected = jax.device_get((quick_jit(sharded)(*arguments), case.learn(*arguments)[0]))
    case.assert_same_change(after.params, expected.params)
    assert_trees_close(after, expected, 1e-4)


def test_the_kl_stop_skips_the_step_that_starts_too_far_away_and_all_later_ones():
    case = make_case("shared, raw, small")
    expected, history = case.plain_update(case.trajectory, None, epochs=1)
    drift = case.plain_update(case.trajectory, None, epochs=2)[1][1]["policy/kl"]
    hyper = case.hyper._replace(target_kl=np.float32(drift / 2))
    after, metrics = case.learn(case.state, case.trajectory, hyper)
    case.assert_same_change(after.params, expected)
    reported = np.divide(*jax.device_get(metrics["policy/kl"]))
    assert reported == pytest.approx((history[0]["policy/kl"] + drift) / 2, rel=1e-2)


def test_only_vectors_are_standardised_and_by_statistics_with_the_shape_of_one_observation():
    case = make_case("separate, normalised, large")
    seen = np.float64(flat(case.first_trajectory.observation["vector"]))
    moments = case.state.observation_moments
    np.testing.assert_allclose(moments["vector"].mean, seen.mean(0), rtol=1e-7)
    np.testing.assert_allclose(moments["vector"].variance, seen.var(0), rtol=1e-4)
    assert moments["vector"].mean.shape == (2,)
    assert len(jax.tree.leaves(moments)) == len(jax.tree.leaves(moments["vector"]))


def test_a_shared_trunk_is_held_once_and_the_critic_keeps_only_its_head():
    params = make_case("shared, raw, small").state.params
    assert ravel_pytree(params["critic"])[0].size == (16 + 1) * 2
