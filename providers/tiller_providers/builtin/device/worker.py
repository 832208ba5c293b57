"""The child that holds a model and answers one request at a time."""

import os
import queue
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import msgspec
import psutil

from tiller.base.formatting import size_in_words
from tiller.system import metal
from tiller.system.channel import Channel
from tiller_providers.builtin.device.chat_format import ReplyReader, tokens_for
from tiller_providers.builtin.device.engine import Engine, Stopped
from tiller_providers.builtin.device.process import (
    OUT_OF_MEMORY,
    Done,
    Failed,
    Generate,
    Ready,
    Reply,
    Stop,
    is_about_memory,
)

MAX_REPLY_TOKENS = 16_384
MIN_REPLY_TOKENS = 128  # with less room than this, the conversation has to be shortened


def main(api: str, path: str, context: str) -> None:
    channel = Channel[Generate | Stop](Generate | Stop)
    send, doing = channel.send, "cannot be loaded"
    requests, stopped = queue.SimpleQueue[Generate](), set[int]()
    threading.Thread(target=_listen, args=(channel, requests, stopped), daemon=True).start()
    try:
        engine = _load(api, Path(path), int(context))
        send(Ready(engine.context, metal.notice()))
        doing = "failed"
        while True:
            send(_answer(engine, requests.get(), stopped, send))
    except Exception as error:
        detail = " ".join(f"{type(error).__name__}: {error}".split())[:300].rstrip(".")
        cure = OUT_OF_MEMORY if is_about_memory(detail) else "Check `model`, or choose another."
        send(Failed(f"{doing}. {detail}. {cure}"))
        os._exit(1)


def _listen(
    channel: Channel[Generate | Stop], requests: queue.SimpleQueue[Generate], stopped: set[int]
) -> None:
    while message := channel.receive():
        if isinstance(message, Stop):
            stopped.add(message.id)
        else:
            requests.put(message)
    os._exit(0)  # Tiller is gone


def _load(api: str, path: Path, context: int) -> Engine:
    # Better to say so than to have the whole machine swap.
    size = sum(file.stat().st_size for file in [path, *path.glob("model*.safetensors")])
    if size > (memory := psutil.virtual_memory().total):
        raise MemoryError(f"it takes {size_in_words(size)} of {size_in_words(memory)} in all")
    if api == "mlx":
        if metal.failure():
            import mlx.core as mx

            mx.set_default_device(mx.cpu)  # before mlx-lm is imported and makes its stream
        from tiller_providers.builtin.device.mlx_engine import MlxEngine

        return MlxEngine(path, context)
    from tiller_providers.builtin.device.llama_engine import LlamaEngine

    return LlamaEngine(path, context)


def _answer(
    engine: Engine, request: Generate, stopped: set[int], send: Callable[[Reply], None]
) -> Done:
    def check_stop() -> None:
        if request.id in stopped:
            raise Stopped

    tools = msgspec.json.decode(request.tools)
    prompt, tokens = tokens_for(engine, msgspec.json.decode(request.messages), tools)
    if (room := engine.context - len(tokens)) < MIN_REPLY_TOKENS:
        return Done("no room", len(tokens))
    limit = min(room, request.max_tokens or MAX_REPLY_TOKENS)
    temperature = engine.temperature if request.temperature is None else request.temperature
    reader = ReplyReader(engine.dialect, tools, prompt)
    done = Done("stop", len(tokens))
    with suppress(Stopped):
        done.cached_tokens = engine.read(tokens, check_stop)
        for text in engine.write(tokens, temperature):
            check_stop()
            done.output_tokens += 1
            for reply in reader.feed(text):
                send(reply)
            if done.output_tokens >= limit:
                done.ending = "length"
                break
        for reply in reader.finish(whole=done.ending == "stop"):
            send(reply)
    return done


if __name__ == "__main__":
    main(*sys.argv[1:])
