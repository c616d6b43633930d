# Three agents in one FMU, each driving a cart to its target. docs/fmu.md explains the keys.
#   pip install fmpy pythonfmu
#   pythonfmu build -f examples/fmu/carts.py -d examples/fmu
#   jaxrl run exp=examples/fmu/carts.yaml
total_steps: 2e4
env:
  id: fmu
  fmu:
    path: Carts.fmu             # beside this file
    sample_time: 0.1            # SampleTime
    max_steps: 50               # MaxStepsPerEpisode
    done: isdone                # for all three
    agents:
      left:
        observation: obs1       # obs1[1], obs1[2] and obs1[3]
        action: {force1: {low: -6, high: 6}}    # rlNumericSpec
        reward: reward1
      middle:
        observation: obs2
        action: {force2: {values: [-6, -2, 0, 2, 6]}}   # rlFiniteSetSpec
        reward: reward2
      right:
        observation: obs3
        action: {force3: {low: -6, high: 6}}
        reward: reward3
  params:                       # in place of a ResetFcn
    start: {uniform: [-1, 1]}   # each element is drawn by itself
    target: {uniform: [-0.7, 0.7]}
    mass: {uniform: [0.8, 1.2]}
ppo: {gamma: 0.9, minibatch_size: 128}
actor: {lr: 2e-3}
critic: {lr: 2e-3}
log: {every: 2500}
