"""From a simulator's exchanges to a trajectory, when every agent keeps its own time."""

import jax
import numpy as np
import plain
import pytest
from gymnasium import spaces
from probes import KEY, configure, jitter, quick_jit

import jaxrl
from jaxrl.config.errors import JaxrlError
from jaxrl.envs.curriculum import Standing, enter_lesson
from jaxrl.envs.episodes import Endings, Window
from jaxrl.networks.moments import Moments
from jaxrl.ppo.targets import make_batch
from jaxrl.simulators.base import Exchange, Report, Simulator, Source, Spaces, Statistic
from jaxrl.simulators.fleet import Fleet
from jaxrl.training.hosted.actor import Actor
from jaxrl.training.hosted.collector import Collector
from jaxrl.training.hosted.episodes import play_on_host
from jaxrl.training.hosted.player import Player
from jaxrl.training.hosted.sheets import as_trajectory, blank_rows
from jaxrl.training.hosted.stepper import Stepper

AGENTS, CLONES, STEPS = ("a_0", "a_1"), 3, 8
# Of each agent in each clone: the exchanges between its decisions, and those in an episode.
PERIOD, LENGTH = np.array([[1, 2, 3], [2, 1, 5]]), np.array([[3, 4, 2], [5, 2, 3]])


class Clockwork(Source, Simulator):
    """An agent sees its place and the number of its decision, which is also its reward."""

    def describe(self):
        seen, chosen = spaces.Box(0, np.inf, (3,)), spaces.Box(-9, 9, (1,))
        return Spaces(dict.fromkeys(AGENTS, seen), dict.fromkeys(AGENTS, chosen), in_step=False)

    def open(self, clones):
        return self

    def reset(self, seed):
        self.time, self.taken = 0, [[[] for _ in range(CLONES)] for _ in AGENTS]
        return self.tell()

    def step(self, actions):
        for agent, clone in np.argwhere(self.time % PERIOD == 0):
            self.taken[agent][clone].append(actions[AGENTS[agent]][clone, 0])
        self.time += 1
        return self.tell()

    def tell(self):
        due, number = self.time % PERIOD == 0, self.time // PERIOD
        seen = np.stack([*np.indices(PERIOD.shape), number], -1).astype(np.float32)
        seen[~due] = np.nan
        reward = np.where(due, number - 1, np.nan).astype(np.float32)
        ended = number % LENGTH == 0
        fields = due & (self.time > 0), reward, ended, ended & False, seen + 0.5, due, seen
        reports = {name: Report(*(x[i] for x in fields)) for i, name in enumerate(AGENTS)}
        return Exchange(reports, statistics=[Statistic("time", self.time, "latest")])

    def teach(self, lesson):
        pass


@pytest.fixture(scope="module")
def agent():
    return jaxrl.make_ppo(
        Clockwork(),
        configure(
            f"""env.num_envs={CLONES} env.workers=0 policies=shared actor.memory=gru
            ppo.rollout_steps={STEPS} ppo.minibatch_size=16 ppo.sequence_length=4 actor.hidden=[8]
            critic.hidden=[8] actor.memory_size=4 actor.action_scale=9 log.window=300"""
        ),
    )


@pytest.fixture(scope="module")
def state(agent):
    state = quick_jit(agent.init)(KEY)
    return state._replace(learner=state.learner._replace(params=jitter(state.learner.params, 0.3)))


@pytest.fixture(scope="module")
def actor(agent, state):
    actor = Actor(agent, CLONES)
    actor.load(state.learner)
    return actor


def open_player(actor):
    return Player(
        Fleet(actor.agent.clones.source, actor.agent.config.env, CLONES, {}, print), actor
    )


@pytest.fixture(scope="module")
def collected(actor):
    """Four rollouts, the actions that the simulator took in them, and the meter."""
    player = open_player(actor)
    stepper = Stepper(player.fleet)
    collector = Collector(stepper, player, blank_rows(actor), np.random.default_rng(0))
    collector.prepare(cuts_episodes=False)
    convert = quick_jit(lambda rollout: as_trajectory(actor, rollout))
    rollouts = [jax.device_get(convert(collector.take())) for _ in range(4)]
    stepper.close()
    return rollouts, actor.agent.clones.source.taken, collector.meter


def test_each_agents_steps_arrive_once_in_order_and_paired_rightly(collected):
    rollouts, taken, _ = collected
    whole = jax.tree.map(lambda *x: np.concatenate(x), *rollouts)
    assert all(np.isfinite(x).all() for x in jax.tree.leaves(whole))
    for agent, clone in np.ndindex(PERIOD.shape):
        valid = whole.valid[:, clone, agent]
        number = np.arange(4 * STEPS // PERIOD[agent, clone])
        seen = np.stack(np.broadcast_arrays(agent, clone, number), -1)
        length = LENGTH[agent, clone]
        for field, wanted in [
            (whole.observation.own[0], seen),
            (whole.next_observation.own[0], seen + np.array([0.5, 0.5, 1.5])),
            (whole.rewards["extrinsic"], number),
            (whole.terminated, number % length == length - 1),
            (whole.episode_start, number % length == 0),
            (whole.action[0].continuous[..., 0], taken[agent][clone][: len(number)]),
        ]:
            np.testing.assert_allclose(field[:, clone, agent][valid], wanted, atol=1e-5)


def test_memory_moves_only_when_its_agent_decides(agent, state, collected):
    """Replayed through the network as sequences, the steps have the probabilities that acted."""
    cohort, weights = agent.learner.cohorts[0], agent.state_of(state.learner, "a")

    @quick_jit
    def replay(rollout):
        share = cohort.share(rollout, 0)
        flat = jax.tree.map(lambda x: x.reshape(STEPS, 6, *x.shape[3:]), share)
        flat = jax.tree.map(lambda x: x.swapaxes(0, 1).reshape(6 * STEPS, *x.shape[2:]), flat)
        starts = flat.episode_start.reshape(6, STEPS)
        seen = cohort.player.inputs.normalize(weights.observation_moments, flat.observation)
        policy, _ = cohort.player.networks(weights.params, seen, flat.memory, starts)
        return policy.log_prob(flat.action), flat.log_prob, flat.valid

    for rollout in collected[0]:
        now, then, valid = replay(rollout)
        np.testing.assert_allclose(now[valid], then[valid], atol=1e-4)


def test_after_a_lag_the_loss_starts_from_ratios_of_one(agent, state, collected):
    """With a learning rate of 0, every minibatch meets the policy that the clip is centred on."""
    later = state.learner._replace(params=jitter(state.learner.params, 0.1, seed=1))
    frozen = jax.tree.map(lambda x: x * 0, state.hyper.cohorts[0].optimizers["actor"].lr)
    optimizers = state.hyper.cohorts[0].optimizers
    optimizers = optimizers | {"actor": optimizers["actor"]._replace(lr=frozen)}
    hyper = state.hyper._replace(cohorts=(state.hyper.cohorts[0]._replace(optimizers=optimizers),))
    _, metrics = quick_jit(agent.learn)(
        KEY, state._replace(learner=later, hyper=hyper), collected[0][1], {}
    )
    assert jax.device_get(metrics).record()["policy/kl/a"] < 1e-6


def test_each_agents_own_episodes_are_counted(agent, state, collected):
    @quick_jit
    def count(state, rollout):
        state, metrics = agent._count(state, rollout, {})
        return state, (metrics["episode/return"].total, *metrics["episode/length"])

    sums = np.zeros(3)
    for rollout in collected[0]:
        state, added = count(state, rollout)
        sums += added
    episodes = 4 * STEPS // PERIOD // LENGTH
    steps = episodes * LENGTH
    np.testing.assert_allclose(sums, [(steps * (steps - 1) / 2).sum(), steps.sum(), episodes.sum()])


def test_the_meter_reports_the_decisions_in_an_exchange_and_the_share_filled(collected):
    record = collected[2].record(restarts=0)
    assert record["simulator/deciding"] == pytest.approx((32 // PERIOD).sum() / 32)
    assert record["simulator/filled"] == pytest.approx((32 // PERIOD).mean() / 32)
    assert record["task/time"] == 32


def test_an_evaluation_takes_equally_many_episodes_from_each_clone(actor):
    player = open_player(actor)
    player.reset(0)
    played = play_on_host(player, count=2 * CLONES, max_steps=100, halted=bool, records=True)
    assert len(played) == 2 * CLONES
    for index, parts in enumerate(played):
        for length, part in zip(LENGTH[:, index // 2], parts.values(), strict=True):
            numbers = index % 2 * length + np.arange(length)
            assert (part.total, part.length, part.ended) == (numbers.sum(), length, True)
            assert [step.observation[0, 2] for step in part.steps] == list(numbers)


def test_a_lesson_counts_only_episodes_that_the_simulator_began_in_it():
    returns, began = np.array([[1.0], [2.0], [4.0], [8.0]]), np.array([[0], [0], [1], [1]])
    endings = Endings(returns, returns, returns > 0, {"level": began})
    window = Window.empty(1, 4)._replace(entered=np.array([-1]))
    window = quick_jit(lambda w: enter_lesson(w, endings, "level", Standing(1, 0, False)))(window)
    assert tuple(quick_jit(lambda w: w.latest(4))(window)) == (12, 2)


def test_advantages_are_weighted_by_the_lag_and_ignore_unfilled_rows(agent):
    rng, shape = np.random.default_rng(0), (12, 5)
    reward, value, next_value = rng.normal(size=(3, *shape)).astype(np.float32)
    terminated, truncated = rng.random((2, *shape)) < 0.15
    lag, valid = np.exp(rng.normal(size=shape)), np.arange(12)[:, None] < [12, 12, 7, 3, 11]
    config = configure("ppo.normalize_rewards=false ppo.normalize_advantages=false").ppo
    hyper = jax.tree.map(lambda x: x[0], agent.learner.hyper.cohorts[0])
    trajectory = jaxrl.Trajectory(*[None] * 5, terminated, truncated, valid, valid)
    streams = (x[..., None] for x in (reward, value, next_value))
    batch, *_ = quick_jit(
        lambda: make_batch(
            trajectory, *streams, np.ones(1, bool), Moments.start((1,)), hyper, config,
            jaxrl.Placement(), lag.astype(np.float32),
        )
    )()  # fmt: skip

    for column, filled in enumerate(valid.sum(0)):
        own = [x[:filled, column] for x in (reward, value, next_value, terminated, truncated, lag)]
        advantage = plain.advantages(
            *(x[:, None] for x in own[:-1]), config.gamma, config.gae_lambda
        )
        advantage, target = advantage[:, 0], advantage[:, 0] + own[1]
        np.testing.assert_allclose(batch.target.reshape(shape)[:filled, column], target, atol=1e-4)
        np.testing.assert_allclose(
            batch.advantage.reshape(shape)[:filled, column],
            advantage * np.minimum(own[-1], 2),
            atol=1e-4,
        )


def test_a_simulator_refuses_an_environments_params():
    with pytest.raises(JaxrlError, match=r"takes no params.*env\.params"):
        jaxrl.make_ppo(Clockwork(), configure(), {"gravity": 1.0})
