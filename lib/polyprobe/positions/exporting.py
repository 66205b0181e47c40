"""One of our pretrained models, as a folder that transformers loads without polyprobe."""

from pathlib import Path
from typing import Any

from transformers import RobertaConfig, RobertaForMaskedLM

from polyprobe import pretrained
from polyprobe.errors import InputError
from polyprobe.io.files import write_text
from polyprobe.positions import subwords
from polyprobe.positions.encoder import EncoderConfig

OWN_CODE = {
    "AutoConfig": "encoder.EncoderConfig",
    "AutoModel": "encoder.Encoder",
    "AutoModelForMaskedLM": "encoder.EncoderForMaskedLM",
}


def export(model: Path, folder: Path) -> bool:
    """Say whether the folder has code of its own, and so needs `trust_remote_code=True`."""
    if not pretrained.is_folder(model) or type(pretrained.load_config(model)) is not EncoderConfig:
        raise InputError(
            f"{model} is no model that polyprobe has pretrained. Name a folder in a run's "
            "units/pretrain/, as run.pretrained(language) gives them."
        )
    if folder.exists() and (folder.is_file() or any(folder.iterdir())):
        raise InputError(f"{folder} exists, and may hold your work. Name a new folder.")
    network = pretrained.load_model(model, masked_lm=True)
    limit = network.config.max_position_embeddings
    has_own_code = network.config.encoding != "absolute"
    if has_own_code:
        network.config.auto_map = OWN_CODE
        for name in ("encoder.py", "encodings.py"):
            code = Path(__file__).with_name(name).read_text(encoding="utf-8")
            write_text(folder / name, code.replace("from polyprobe.positions.", "from ."))
    with pretrained.quietly():
        (network if has_own_code else as_roberta(network)).save_pretrained(folder)
        subwords.for_transformers(subwords.read_tokenizer(model), limit).save_pretrained(folder)
    return has_own_code


def as_roberta(ours: Any) -> Any:
    """The same function, for a model with absolute positions."""
    first = subwords.PAD + 1  # RoBERTa counts positions from after its padding token
    config = RobertaConfig(
        vocab_size=ours.config.vocab_size,
        hidden_size=ours.config.hidden_size,
        num_hidden_layers=ours.config.num_hidden_layers,
        num_attention_heads=ours.config.num_attention_heads,
        intermediate_size=4 * ours.config.hidden_size,
        max_position_embeddings=first + ours.config.max_position_embeddings,
        hidden_dropout_prob=ours.config.dropout,
        attention_probs_dropout_prob=ours.config.dropout,
        initializer_range=ours.config.initializer_range,
        layer_norm_eps=ours.encoder.norm.eps,
        type_vocab_size=1,
    )
    theirs = RobertaForMaskedLM(config).eval()
    embeddings = theirs.roberta.embeddings
    embeddings.position_embeddings.weight.data[first:] = ours.encoder.positions.weight.data
    embeddings.token_type_embeddings.weight.data.zero_()
    theirs.lm_head.bias.data.copy_(ours.word_bias)
    twins = [
        (embeddings.word_embeddings, ours.encoder.words),
        (embeddings.LayerNorm, ours.encoder.norm),
        (theirs.lm_head.dense, ours.head[0]),
        (theirs.lm_head.layer_norm, ours.head[2]),
    ]
    for their, our in zip(theirs.roberta.encoder.layer, ours.encoder.layers, strict=True):
        twins += [
            (their.attention.output.dense, our.mix),
            (their.attention.output.LayerNorm, our.attention_norm),
            (their.intermediate.dense, our.up),
            (their.output.dense, our.down),
            (their.output.LayerNorm, our.output_norm),
        ]
        parts = (their.attention.self.query, their.attention.self.key, their.attention.self.value)
        thirds = zip(parts, our.qkv.weight.chunk(3), our.qkv.bias.chunk(3), strict=True)
        for part, weight, bias in thirds:
            part.load_state_dict({"weight": weight, "bias": bias})
    for their, our in twins:
        their.load_state_dict(our.state_dict())
    return theirs
