"""The offered models' architecture, tiny and random. Its cache cannot be wound back."""

import json
from itertools import islice

from support.gguf import smollm2_folder
from tiller_providers.builtin.device.chat_format import tokens_for

SIZES = {
    "hidden_size": 64,
    "intermediate_size": 64,
    "num_hidden_layers": 4,
    "num_attention_heads": 2,
    "num_key_value_heads": 1,
    "linear_num_value_heads": 2,
    "linear_num_key_heads": 1,
    "linear_key_head_dim": 32,
    "linear_value_head_dim": 32,
    "vocab_size": 49152,
    "max_position_embeddings": 4096,
}
TEMPLATE = """\
{% if tools %}{{ tools | tojson }} Write <tool_call>
<function=NAME>{% endif %}
{% for m in messages %}<|im_start|>{{ m.role }}: {{ m.content }}<|im_end|>{% endfor %}
{% if add_generation_prompt %}<|im_start|>assistant<think>{% endif %}"""
TOOLS = [{"type": "function", "function": {"name": "read", "parameters": {}}}]


def save_model(folder):
    import mlx.core as mx
    from mlx import nn
    from mlx.utils import tree_flatten
    from mlx_lm.models import qwen3_5

    config = {"model_type": "qwen3_5", "text_config": SIZES}
    mx.random.seed(0)
    model = qwen3_5.Model(qwen3_5.ModelArgs.from_dict(config))
    nn.quantize(model, group_size=64, bits=4)
    mx.save_safetensors(str(folder / "model.safetensors"), dict(tree_flatten(model.parameters())))
    config["quantization"] = {"group_size": 64, "bits": 4}
    (folder / "config.json").write_text(json.dumps(config))
    (folder / "chat_template.jinja").write_text(TEMPLATE)
    for name in ("tokenizer.json", "tokenizer_config.json"):
        (folder / name).symlink_to(smollm2_folder() / name)


def test_a_later_step_reads_only_what_is_new_and_writes_the_same(tmp_path):
    from tiller_providers.builtin.device.mlx_engine import MlxEngine

    def step(engine, messages):
        prompt, tokens = tokens_for(engine, messages, TOOLS)
        assert '"name": "read"' in prompt
        cached = engine.read(tokens, lambda: None)
        return len(tokens), cached, list(islice(engine.write(tokens, 0), 8))

    save_model(tmp_path)
    warm, cold = MlxEngine(tmp_path, 0), MlxEngine(tmp_path, 0)
    assert (warm.context, warm.dialect.native) == (4096, True)
    first = [{"role": "user", "content": "Fix the failing test, please."}]
    second = [*first, {"role": "assistant", "content": "On it."}, {"role": "tool", "content": "ok"}]
    length = step(warm, first)[0]
    _, cached, written = step(warm, second)
    assert cached == length - 16
    assert step(cold, second)[1:] == (0, written)
