from jaxrl.training.loop import Loop


class HostedLoop(Loop): ...
