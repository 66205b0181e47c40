"""What a model's config and its tokenizer say of each other: do they match, and how texts start."""

import re
from typing import Any

# What models are trained to see between two documents, and how chat models mark a turn.
DOCUMENT_MARKS = ("<|endoftext|>", "<|begin_of_text|>", "<|end_of_text|>", "<bos>", "<s>", "</s>")
TURN_MARK = re.compile(r"im_(start|end)|turn|eot|\|end\||user|assistant|system|inst\]", re.I)
BRACKETED = re.compile(r"<.+>|\[.+\]")
LOOP = re.compile(r"\{%-?\s*for\s.*", re.S)  # in a chat template: all from the first turn onward
FEW_ROWS = 64  # any table may have so many to spare
PADDING_ROWS = 1024  # a table of a round size may have more: Phi-2 has 905
RENAMED_SHARE = 0.05  # users rename reserved tokens, which are 3% of BERT's


def misfit(config: Any, tokenizer: Any, saved_together: bool) -> str | None:
    """Why this cannot be the model's tokenizer, as far as the model's config can tell."""
    if not (rows := getattr(config, "vocab_size", None)):
        return None
    tokens = len(tokenizer)
    # An added token may lie beyond the table, and does no harm until a text holds it.
    if any(_is_ordinary(tokenizer, token) for token in range(rows, tokens)):
        return f"it has {tokens:,} tokens, and the model has only {rows:,} tokens"
    if rows - tokens > _spare_rows(rows, saved_together):
        return f"it has {tokens:,} tokens, and the model has {rows:,}"
    for role in ("bos", "eos"):
        configured = _chosen_id(config, role)
        own = getattr(tokenizer, f"{role}_token_id")
        if configured is None or own in (None, configured):
            continue
        if configured < rows and not _is_mark(tokenizer, configured):
            return f"its {role}_token has the id {own}, and the model's has {configured}"
    return None


def _spare_rows(rows: int, saved_together: bool) -> int:
    is_round = rows % 8 == 0 or rows % 100 == 0
    if not is_round:
        return FEW_ROWS
    # On a small corpus, a tokenizer's training stops far short of the size that was asked for.
    return rows if saved_together else PADDING_ROWS


def difference(tokenizer: Any, saved: Any) -> str | None:
    """How a tokenizer differs from the one saved with the model, beyond added or renamed tokens."""
    given = tokenizer.get_vocab()
    expected = saved.get_vocab()
    changed = {piece for piece, token in expected.items() if given.get(piece) != token}
    changed -= set(saved.get_added_vocab())
    moved = changed & (given.keys() - tokenizer.get_added_vocab().keys())
    if moved or len(changed) > RENAMED_SHARE * len(expected):
        return f"it lacks or renumbers {len(changed):,} of the tokens saved with the model"
    return None


def start_token(network: Any, tokenizer: Any) -> int | None:
    """The token that stands between documents. A chat model's own first token may open a turn."""
    config = network.config.get_text_config()
    probe = tokenizer("a", return_special_tokens_mask=True)
    prepended = probe["input_ids"][0] if probe["special_tokens_mask"][0] else None
    configured = getattr(config, "bos_token_id", None)
    if not _is_mark(tokenizer, configured):
        configured = None
    named = configured if _is_meant_as_bos(config, tokenizer, configured) else None
    candidates = [
        prepended,
        tokenizer.bos_token_id,
        named,
        tokenizer.eos_token_id,
        configured,
        *map(tokenizer.get_added_vocab().get, DOCUMENT_MARKS),
    ]
    for token in candidates:
        if token is None or token >= config.vocab_size:
            continue
        if not _marks_a_turn(tokenizer, token, may_open_a_chat=token == named):
            return token
    return None


def _is_meant_as_bos(config: Any, tokenizer: Any, token: int | None) -> bool:
    """A config's BOS is often its class's default, which points at some other special token."""
    if token is None:
        return False
    if token == _chosen_id(config, "bos"):
        return True
    if tokenizer.convert_ids_to_tokens(token) in DOCUMENT_MARKS:
        return True
    other_roles = (tokenizer.pad_token_id, tokenizer.unk_token_id, tokenizer.mask_token_id)
    return bool(tokenizer.chat_template) and token not in other_roles


def _marks_a_turn(tokenizer: Any, token: int, may_open_a_chat: bool) -> bool:
    text = tokenizer.convert_ids_to_tokens(token)
    if text in DOCUMENT_MARKS:
        return False
    template = str(tokenizer.chat_template or "")
    if token == tokenizer.eos_token_id and "eos_token" in template:
        return True
    if may_open_a_chat and tokenizer.bos_token_id is None and (turns := LOOP.search(template)):
        template = turns[0]
    return bool(TURN_MARK.search(text)) or text in template


def _chosen_id(config: Any, role: str) -> int | None:
    """A special token's id, unless it is the default of the config's class and so says nothing."""
    token = getattr(config, f"{role}_token_id", None)
    default = getattr(type(config), f"{role}_token_id", None)
    return token if isinstance(token, int) and token >= 0 and token != default else None


def _is_ordinary(tokenizer: Any, token: int) -> bool:
    is_known = tokenizer.convert_ids_to_tokens(token) is not None
    return is_known and token not in tokenizer.added_tokens_decoder


def _is_mark(tokenizer: Any, token: Any) -> bool:
    if not isinstance(token, int) or token < 0:
        return False
    text = tokenizer.convert_ids_to_tokens(token) or ""
    return token in tokenizer.added_tokens_decoder or bool(BRACKETED.fullmatch(text))
