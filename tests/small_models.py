"""Random models with vocabularies small enough to work a score out by hand."""

import string

import torch
import transformers
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers, processors

SIZE = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2}


def _pair(kind, loader, tokenizer, **settings):
    torch.manual_seed(0)
    settings |= {"vocab_size": len(tokenizer), "initializer_range": 0.4}
    config = transformers.AutoConfig.for_model(kind, **SIZE, **settings)
    return loader.from_config(config).eval(), tokenizer


def bytewise(*merges):
    """A causal model with a token for each byte, and for each of these merges."""
    pieces = ["<|endoftext|>", *sorted(pre_tokenizers.ByteLevel.alphabet()), *map("".join, merges)]
    inner = Tokenizer(models.BPE({piece: i for i, piece in enumerate(pieces)}, list(merges)))
    inner.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    ends = {"bos_token": pieces[0], "eos_token": pieces[0]}
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=inner, **ends)
    loader = transformers.AutoModelForCausalLM
    return _pair("gpt2", loader, tokenizer, bos_token_id=0, eos_token_id=0)


def spelling(causal=False, more=()):
    """A BERT that spells words out, and knows a few Chinese characters and plain punctuation."""
    roles = {f"{role}_token": f"[{role.upper()}]" for role in ("pad", "unk", "cls", "sep", "mask")}
    letters = [*string.ascii_letters, *(f"##{letter}" for letter in string.ascii_letters)]
    pieces = [*roles.values(), *letters, *".,'\"-我们去", *more]
    inner = Tokenizer(models.WordPiece({p: i for i, p in enumerate(pieces)}, unk_token="[UNK]"))
    inner.normalizer = normalizers.BertNormalizer(lowercase=False)
    inner.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    inner.post_processor = processors.BertProcessing(("[SEP]", 3), ("[CLS]", 2))
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=inner, **roles)
    loader = transformers.AutoModelForCausalLM if causal else transformers.AutoModelForMaskedLM
    return _pair("bert", loader, tokenizer, intermediate_size=16, is_decoder=causal)


@torch.no_grad()
def plain_nats(model, text):
    """Each token's surprisal after the start token, from one plain pass."""
    network, tokenizer = model
    ids = torch.tensor([tokenizer.bos_token_id, *tokenizer(text).input_ids])
    logits = network(ids[None]).logits[0, :-1]
    return torch.nn.functional.cross_entropy(logits, ids[1:], reduction="none").numpy()
