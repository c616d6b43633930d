from jaxrl.training.program import Program


class HostedProgram(Program): ...
