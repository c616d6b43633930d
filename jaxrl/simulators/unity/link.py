"""The gRPC server. Unity is the client: it calls with its news, and waits for our orders."""

import contextlib
import queue
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

from jaxrl.config.errors import JaxrlError
from jaxrl.simulators.unity import messages

_OPTIONS = [
    ("grpc.so_reuseport", 0),  # or two runs could share a port, and get each other's players
    ("grpc.max_receive_message_length", -1),
]
_GOODBYE = messages.Message(header={"status": messages.GOODBYE}).SerializeToString()


class Link:
    """Listens on this machine's loopback address only. Port 0 means any that is free."""

    def __init__(self, port: int) -> None:
        try:
            import grpc
        except ImportError:
            raise JaxrlError("env.id=unity needs gRPC: pip install grpcio") from None
        self._calls: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        self._answers: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        self._worker = _Worker()
        methods = {messages.METHOD: grpc.unary_unary_rpc_method_handler(self._hold)}
        handler = grpc.method_handlers_generic_handler(messages.SERVICE, methods)
        self._server = grpc.server(self._worker, [handler], options=_OPTIONS)
        try:
            self.port: int = self._server.add_insecure_port(f"127.0.0.1:{port}")
        except RuntimeError:
            raise JaxrlError(
                f"Port {port} is in use, perhaps by another run or by mlagents-learn.\n"
                "Stop that, or choose another with env.unity.port."
            ) from None
        self._worker.start()
        self._server.start()

    def receive(self, seconds: float) -> Any:
        """The next message, or None if there is none in time. Each needs a `send`."""
        with contextlib.suppress(queue.Empty):
            return messages.Message.FromString(self._calls.get(timeout=seconds))
        return None

    def send(self, message: Any) -> None:
        message.header.status = messages.OK
        self._answers.put(message.SerializeToString())

    def close(self) -> None:
        """Tell Unity to quit, which in the editor ends play mode."""
        self._answers.put(_GOODBYE)
        self._server.stop(grace=1).wait()
        self._worker.jobs.put(None)

    def _hold(self, request: bytes, context: Any) -> bytes:
        self._calls.put(request)
        if (answer := self._answers.get()) is _GOODBYE:
            self._answers.put(answer)  # for any later call too
        return answer


class _Worker(threading.Thread):
    """An executor that Python does not wait for at exit, since it nearly always holds a call."""

    def __init__(self) -> None:
        super().__init__(name="unity", daemon=True)
        self.jobs: queue.SimpleQueue[Callable[[], None] | None] = queue.SimpleQueue()

    def submit(self, function: Callable[..., Any], *arguments: Any) -> Future:
        future: Future = Future()
        self.jobs.put(lambda: future.set_result(function(*arguments)))
        return future

    def run(self) -> None:
        for job in iter(self.jobs.get, None):
            job()
