"""The process behind `tiller.system.metal`. It prints the reason and exits 1 if Metal fails."""

import signal
import sys
from collections.abc import Callable

import mlx.core as mx

TOKENS, WIDTH, HEADS = 48, 256, 4
MAX_ERROR = 0.05  # relative. Rounding to half precision stays under 0.01
LIFETIME_SECONDS = 120


def disagreement(device: mx.DeviceType) -> str | None:
    """Runs a layer of each kind of model in half precision, against the CPU's full precision."""
    mx.set_default_device(mx.cpu)
    mx.random.seed(0)
    x, weights = mx.random.normal((TOKENS, WIDTH)), mx.random.normal((WIDTH, WIDTH)) * WIDTH**-0.5
    quantized = mx.quantize(weights)
    cases: list[tuple[str, Callable[..., mx.array], mx.Dtype, list[mx.array]]] = [
        ("an encoder", _encoder_layer, mx.float16, [x, weights]),
        ("a 4-bit language model", _decoder_layer, mx.bfloat16, [x, *quantized]),
        ("a 4-bit language model's next token", _decoder_layer, mx.bfloat16, [x[:1], *quantized]),
    ]
    for name, layer, precision, inputs in cases:
        mx.eval(expected := layer(*inputs))
        with mx.stream(device):
            halves = [a.astype(precision) if a.dtype == mx.float32 else a for a in inputs]
            mx.eval(answer := layer(*halves))
        error = float(mx.linalg.norm(answer - expected) / mx.linalg.norm(expected))
        if not error <= MAX_ERROR:  # also true of NaN
            return f"Metal's answer for {name} differs from the CPU's by {error:.0%}."
    return None


def _encoder_layer(x: mx.array, weights: mx.array) -> mx.array:
    heads = _split(mx.addmm(x, x, weights.T))
    attended = mx.fast.scaled_dot_product_attention(heads, heads, heads, scale=1 / WIDTH)
    wide = _joined(attended) @ weights
    return mx.fast.layer_norm(wide * (1 + mx.erf(wide)), None, None, 1e-5)


def _decoder_layer(x: mx.array, packed: mx.array, scales: mx.array, biases: mx.array) -> mx.array:
    x = mx.quantized_matmul(mx.fast.rms_norm(x, None, 1e-5), packed, scales, biases)
    heads = mx.fast.rope(_split(x), WIDTH // HEADS, traditional=False, base=1e4, scale=1, offset=0)
    attend = mx.fast.scaled_dot_product_attention
    x = _joined(attend(heads, heads, heads, scale=1 / WIDTH, mask="causal"))
    return x * mx.sigmoid(x)


def _split(x: mx.array) -> mx.array:
    return x.reshape(1, -1, HEADS, WIDTH // HEADS).swapaxes(1, 2)


def _joined(heads: mx.array) -> mx.array:
    return heads.swapaxes(1, 2).reshape(-1, WIDTH)


def main() -> None:
    signal.alarm(LIFETIME_SECONDS)  # ends a hang even if Tiller has been killed
    try:
        why = disagreement(mx.gpu)
    except Exception as error:
        why = f"Metal failed: {' '.join(str(error).split())[:200].rstrip('.')}."
    if why:
        print(why)
        sys.exit(1)


if __name__ == "__main__":
    main()
