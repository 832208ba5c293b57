"""The readers as backends, each with its pinned files. None can be the user's selector."""

from pathlib import Path

from tiller_selectors.backend import Backend, Model
from tiller_selectors.weights import File, Weights

Pin = tuple[int, str]  # a file's size and hash


def _reader(
    id: str, kind: str, repository: str, revision: str, tokenizer: Pin, tensors: Pin
) -> Backend:
    def load(folder: Path) -> Model:
        from tiller_selectors.readers import models  # imports MLX

        model: Model = getattr(models, kind)(folder)
        return model

    files = (File("tokenizer.json", *tokenizer), File("model.safetensors", *tensors))
    return Backend(id=id, name=repository, load=load, weights=Weights(repository, revision, files))


_ALL = (
    _reader(
        "ranker",
        "Ranker",
        "cross-encoder/ms-marco-MiniLM-L6-v2",
        "233902d25c440f23af6f7d6e94d2946bac0bee0a",
        (711_396, "d241a60d5e8f04cc1b2b3e9ef7a4921b27bf526d9f6050ab90f9267a1f9e5c66"),
        (90_870_598, "821d1aa69520101d6e0737f78a042ae25b19e5cb9160701909d10434f4aeb0ae"),
    ),
    _reader(
        "entailment",
        "Entailment",
        "cross-encoder/nli-MiniLM2-L6-H768",
        "b95119ce93d3e065de6214e38cd4a97b0f2f2c6d",
        (1_356_048, "82139106e603ee4e1d5bc99d056ccbed5a92bc24848b1b5a7137c26e00d0dbf6"),
        (328_499_560, "ec9c5b6a08b60d7a01b465c7ed44b496244dfd1bed3274c95875a74cea89ab35"),
    ),
    _reader(
        "answerer",
        "Answerer",
        "deepset/tinyroberta-squad2",
        "12b287c9df677e28b07f0a023850dba68c997dbf",
        (1_355_881, "33465117406b9007673e8ba283f7f1383d9b5094df947481af60eec94ed7d7bd"),
        (326_133_904, "39955cbf5f636762a2ef642b718c8c6e172d153c94a13de40b37efd00822cd80"),
    ),
)
READERS = {reader.id: reader for reader in _ALL}
