"""Curly quotes and long dashes, for a model that knows only the plain ones."""

from collections.abc import Sequence

from polyprobe.pretrained import Tokenizer

# One character for one, so that every offset stays where it is.
PLAIN = {
    **dict.fromkeys("’‘‚‛ʼ′‹›", "'"),
    **dict.fromkeys("“”„‟″«»", '"'),
    **dict.fromkeys("‐‑‒–—―−", "-"),
}


def as_known_to(tokenizer: Tokenizer, texts: Sequence[str]) -> list[str]:
    """The texts, with the plain form of each such sign that the vocabulary lacks."""
    used = PLAIN.keys() & set().union(*texts)
    lacking = {ord(sign): PLAIN[sign] for sign in used if not _knows(tokenizer, sign)}
    return [text.translate(lacking) for text in texts]


def _knows(tokenizer: Tokenizer, sign: str) -> bool:
    ids = tokenizer(sign, add_special_tokens=False)["input_ids"]
    return bool(ids) and tokenizer.unk_token_id not in ids
