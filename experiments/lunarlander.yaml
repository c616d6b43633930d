# Land a craft between two flags, in Gymnasium's own simulator: pip install "gymnasium[box2d]"
total_steps: 6e5
env: {id: gymnasium/LunarLander-v3}
ppo: {rollout_steps: 128, epochs: 8, gamma: 0.999, gae_lambda: 0.98, entropy: 0.01}
