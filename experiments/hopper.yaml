# Brax's one-legged robot hops forward, under the physics that is quickest on a CPU.
total_steps: 5e5
env:
  id: brax/hopper
  num_envs: 64
  kwargs: {backend: spring}
ppo: {rollout_steps: 32, entropy: 0.0}
actor: {initial_std: 0.6}
eval: {episodes: 16}
