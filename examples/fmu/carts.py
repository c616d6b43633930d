"""Three carts on parallel rails, tied by springs. Each has an agent that drives it to its target.

This stands in for a Simulink model, with the variables that its export would have. To build it:

    pip install fmpy pythonfmu
    pythonfmu build -f examples/fmu/carts.py -d examples/fmu
"""

import math

from pythonfmu import Boolean, DefaultExperiment, Fmi2Causality, Fmi2Slave, Fmi2Variability, Real

FIXED_STEP = 0.05
RAIL_END = 3.0
FRICTION = 0.5


class Carts(Fmi2Slave):
    default_experiment = DefaultExperiment(start_time=0, step_size=FIXED_STEP)

    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        self.mass, self.stiffness = 1.0, 1.0
        self.position, self.speed, self.target, self.force = ([0.0] * 3 for _ in range(4))
        tunable = {"causality": Fmi2Causality.parameter, "variability": Fmi2Variability.tunable}
        self.register_variable(Real("mass", **tunable))
        self.register_variable(Real("stiffness", **tunable))
        for cart in range(3):
            self.add_element(f"start[{cart + 1}]", self.position, cart, **tunable)
            self.add_element(f"target[{cart + 1}]", self.target, cart, **tunable)
            self.add_element(f"force{cart + 1}", self.force, cart, causality=Fmi2Causality.input)
            self.add_outputs(cart)
        discrete = {"causality": Fmi2Causality.output, "variability": Fmi2Variability.discrete}
        self.register_variable(Boolean("isdone", getter=self.has_derailed, **discrete))

    def add_element(self, name, array, index, **kind):
        def set_to(value):
            array[index] = value

        self.register_variable(Real(name, getter=lambda: array[index], setter=set_to, **kind))

    def add_outputs(self, cart):
        outputs = {
            f"obs{cart + 1}[1]": lambda: self.error(cart),
            f"obs{cart + 1}[2]": lambda: self.speed[cart],
            f"obs{cart + 1}[3]": lambda: self.pull(cart),
            f"reward{cart + 1}": lambda: math.exp(-3 * abs(self.error(cart))),
        }
        for name, getter in outputs.items():
            self.register_variable(Real(name, causality=Fmi2Causality.output, getter=getter))

    def error(self, cart):
        return self.target[cart] - self.position[cart]

    def pull(self, cart):
        neighbours = self.position[max(cart - 1, 0) : cart + 2]
        return self.stiffness * (sum(neighbours) - len(neighbours) * self.position[cart])

    def has_derailed(self):
        return max(map(abs, self.position)) > RAIL_END

    def do_step(self, current_time, step_size):
        for _ in range(round(step_size / FIXED_STEP)):
            for cart, pull in enumerate([self.pull(cart) for cart in range(3)]):
                push = self.force[cart] + pull - FRICTION * self.speed[cart]
                self.speed[cart] += FIXED_STEP * push / self.mass
                self.position[cart] += FIXED_STEP * self.speed[cart]
        return True
