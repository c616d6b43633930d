"""One recurrent layer: a GRU (Cho et al. 2014) or an LSTM (Hochreiter and Schmidhuber 1997)."""

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from jaxrl.networks.layers import Dense
from jaxrl.networks.products import matmul


class Memory(nn.Module):
    """From features `[B, inputs]` and a memory `[B, size]` to `[B, width]` and the next memory.

    With `starts [sequences, length]`, the rows are those sequences end to end. Each goes on from
    the memory of its first row, and forgets wherever an episode starts.
    """

    kind: str
    width: int
    dtype: str = "float32"

    @property
    def size(self) -> int:
        """An LSTM keeps its output, and then its cell."""
        return self.width * (2 if self.kind == "lstm" else 1)

    @nn.compact
    def __call__(self, x: Array, memory: Array, starts: Array | None = None) -> tuple[Array, Array]:
        gates, cell = (4, _lstm) if self.kind == "lstm" else (3, _gru)
        # The inputs' share of every step is one product, outside the loop.
        driven = Dense(gates * self.width, dtype=self.dtype, name="input")(x)
        shape = (self.width, gates * self.width)
        kernel = self.param("kernel", nn.initializers.lecun_uniform(), shape)

        def step(memory: Array, driven: Array) -> tuple[Array, Array]:
            memory = cell(memory, driven, matmul(memory[:, : self.width], kernel, self.dtype))
            return memory, memory[:, : self.width]

        if starts is None:
            return step(memory, driven)[::-1]

        def forget_and_step(memory: Array, now: tuple[Array, Array]) -> tuple[Array, Array]:
            return step(jnp.where(now[1][:, None], 0, memory), now[0])

        by_time = driven.reshape(*starts.shape, -1).swapaxes(0, 1), starts.T
        memory, outputs = jax.lax.scan(forget_and_step, memory[:: starts.shape[1]], by_time)
        return outputs.swapaxes(0, 1).reshape(len(x), self.width), memory


# A new cell keeps most of what it holds, so that gradients reach far back from the start.
_KEEPING_BIAS = 2.0


def _gru(hidden: Array, driven: Array, recalled: Array) -> Array:
    (reset, keep, new), (to_reset, to_keep, to_new) = (
        jnp.split(each, 3, axis=-1) for each in (driven, recalled)
    )
    keep = nn.sigmoid(keep + to_keep + _KEEPING_BIAS)
    return keep * hidden + (1 - keep) * jnp.tanh(new + nn.sigmoid(reset + to_reset) * to_new)


def _lstm(memory: Array, driven: Array, recalled: Array) -> Array:
    write, keep, new, show = jnp.split(driven + recalled, 4, axis=-1)
    kept = nn.sigmoid(keep + _KEEPING_BIAS) * jnp.split(memory, 2, axis=-1)[1]
    cell = kept + nn.sigmoid(write) * jnp.tanh(new)
    return jnp.concatenate([nn.sigmoid(show) * jnp.tanh(cell), cell], axis=-1)
