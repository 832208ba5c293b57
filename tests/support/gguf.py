"""SmolLM2-135M-Instruct as a folder and as a GGUF file, both cached between test runs."""

import json
from pathlib import Path

from tiller.base.files import locked

REPOSITORY = "HuggingFaceTB/SmolLM2-135M-Instruct"
CACHE = Path.home() / ".cache/tiller-test-gguf"


def smollm2_folder():
    from huggingface_hub import snapshot_download

    folder = CACHE / "SmolLM2-135M-Instruct"
    CACHE.mkdir(parents=True, exist_ok=True)
    with locked(CACHE / "download.lock"):
        if not (folder / "complete").exists():
            snapshot_download(
                REPOSITORY,
                local_dir=folder,
                allow_patterns=["*.json", "model.safetensors"],
                ignore_patterns=["*/*"],
            )
            (folder / "complete").touch()
    return folder


def smollm2_gguf():
    """Converted from the publisher's own weights, since the publisher offers no such file."""
    file, folder = CACHE / "SmolLM2-135M-Instruct-Q8_0.gguf", smollm2_folder()
    with locked(CACHE / "convert.lock"):
        if not file.exists():
            _convert(folder, draft := file.with_suffix(".draft"))
            draft.replace(file)
    return file


def _convert(folder, file):
    import gguf
    import mlx.core as mx
    import numpy as np

    config = json.loads((folder / "config.json").read_text())
    heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    writer = gguf.GGUFWriter(file, "llama")
    writer.add_name("SmolLM2 135M Instruct")
    writer.add_sampling_temp(0)
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(heads["q_proj"])
    writer.add_head_count_kv(heads["k_proj"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])

    tokenizer = json.loads((folder / "tokenizer.json").read_text())
    vocabulary = tokenizer["model"]["vocab"]
    special = {token["content"] for token in tokenizer["added_tokens"]}
    tokens = sorted(vocabulary, key=vocabulary.get)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types(
        [gguf.TokenType.CONTROL if token in special else gguf.TokenType.NORMAL for token in tokens]
    )
    gguf.SpecialVocab(folder, load_merges=True).add_to_gguf(writer, quiet=True)

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for name, tensor in mx.load(str(folder / "model.safetensors")).items():
        values = np.array(tensor.astype(mx.float32))
        if count := heads.get(name.split(".")[-2]):
            # llama.cpp rotates neighbouring pairs, where transformers rotates the two halves.
            values = values.reshape(count, 2, -1, values.shape[1]).swapaxes(1, 2)
            values = values.reshape(-1, values.shape[-1])
        kind = gguf.GGMLQuantizationType["Q8_0" if values.ndim == 2 else "F32"]
        name = names.get_name(name, try_suffixes=[".weight"])
        writer.add_tensor(name, gguf.quantize(values, kind), raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
