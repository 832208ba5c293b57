"""A Laya checkpoint with random weights: its real architecture and code, and no knowledge."""

import json
import shutil

TINY = {
    "hidden_size": 64,
    "intermediate_size": 96,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
}


def write_random_laya(folder, bert_tokenizer, shape):
    from tiller_selectors.runtime import mx  # isort: split
    from laya_mlx.model import DecisionModel, EncoderConfig
    from mlx.utils import tree_flatten

    encoder = {"vocab_size": 50368, **shape}
    agent = {"encoder": "modernbert", "head_layers": 2, "max_len": 1024, "head_max_len": 256}
    tokens = {f"{name}_token": f"[{name.upper()}]" for name in ("cls", "sep", "pad", "mask")}
    for name, content in {
        "encoder/config.json": encoder,
        "rl_agent_config.json": agent,
        "tokenizer/tokenizer_config.json": tokens,
    }.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(json.dumps(content))
    shutil.copy(bert_tokenizer, folder / "tokenizer/tokenizer.json")
    mx.random.seed(0)
    model = DecisionModel(EncoderConfig.from_dict(encoder), agent)
    mx.save_safetensors(str(folder / "model.safetensors"), dict(tree_flatten(model.parameters())))
    return folder
