# Craftax-Classic: gather, craft and survive. Each of 22 achievements pays 1, once in an episode.
total_steps: 3e5
env: {id: craftax/Craftax-Classic-Symbolic-v1, num_envs: 64}
ppo:
  rollout_steps: 32
  epochs: 2
  gae_lambda: 0.8
  entropy: 0.01
  normalize_observations: false  # they are mostly rare flags
  shared_trunk: true
actor: {hidden: [128, 128], activation: relu, lr: 2e-3}
critic: {lr: 2e-3}
# A greedy player gets stuck, repeating a move that changes nothing.
eval: {episodes: 32, sample: true}
