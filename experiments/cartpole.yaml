# Balance a pole on a cart for 500 steps.
total_steps: 3e5
env: {id: CartPole-v1}
ppo: {gae_lambda: 0.99}  # so that a slow drift towards the edge counts
