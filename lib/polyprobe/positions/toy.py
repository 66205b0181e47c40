"""A model for the notebooks' worked examples, which need weights and not good ones."""

from pathlib import Path

from polyprobe import pretrained
from polyprobe.corpora.grammar import Grammar
from polyprobe.positions import subwords
from polyprobe.positions.pretraining import new_model, pretrain
from polyprobe.positions.settings import Architecture, Pretraining

SIZE = Architecture(layers=2, heads=4, width=32, max_length=48, dropout=0, initial_sd=0.05)
RECIPE = Pretraining(60, 16, 1, 5e-3, 10, 0, 0.3, evaluate_every=60, unigram_bias=True)


def toy_model(encoding: str, within: str) -> Path:
    """Pretrain for a second on the generated language fixed-case, and give the model's folder."""
    folder = Path(within, encoding)
    folder.mkdir(exist_ok=True)
    lines = [" ".join(sentence.tree.words) for sentence in Grammar(0, 1).sentences(300)]
    text = folder / "text"
    text.write_bytes("\n".join(lines).encode())
    tokenizer = subwords.train_tokenizer(text, vocabulary=150)
    subwords.write_store(lines, tokenizer, text, SIZE.max_length)
    tokens = subwords.Store(text)
    model = new_model(SIZE, encoding, tokenizer.get_vocab_size(), seed=0, start="local")
    pretrain(model, tokens, tokens, RECIPE)
    with pretrained.quietly():
        model.save_pretrained(folder)
        subwords.for_transformers(tokenizer, SIZE.max_length).save_pretrained(folder)
    return folder
