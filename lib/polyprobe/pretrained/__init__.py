"""The one loader of models: by hub name, by folder, or already loaded."""

# ruff: noqa: F401
from polyprobe.pretrained.loading import load_config, load_model, load_tokenizer
from polyprobe.pretrained.names import (
    COMMIT,
    Encoded,
    Name,
    Network,
    Tokenizer,
    at_revision,
    checked,
    hub_revision,
    is_folder,
    local_revision,
    revision,
    split_revision,
    within_memory,
)
from polyprobe.pretrained.networks import (
    depth,
    is_causal,
    quietly,
    require_finite,
    require_known_ids,
    running,
    token_limit,
)
from polyprobe.pretrained.vocabulary import DOCUMENT_MARKS, TURN_MARK, start_token
