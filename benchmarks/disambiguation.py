"""All four measures, against minicons' embeddings alone: bert-base-cased on RAW-C, fp32, CPU."""

from functools import partial
from itertools import batched

import torch
from timing import machine, peak_gb, race, seconds

import polyprobe as pp
from polyprobe.devices import _onednn_linear
from polyprobe.disambiguation.measurement import load_encoder, measure_loaded
from polyprobe.pretrained import load_tokenizer

MODEL = "google-bert/bert-base-cased"


def matrix_product_rate() -> float:
    """The most floating-point operations a second, for a product shaped like one of BERT's."""
    inputs = torch.ones(512, 768)
    weight = torch.ones(1536, 768)
    products = [torch.nn.functional.linear]
    if torch.backends.mkldnn.is_available():
        products.append(_onednn_linear)
    least = min(seconds(partial(product, inputs, weight)) for product in products * 4)
    return 2 * len(inputs) * weight.numel() / least


def main() -> None:
    pairs = pp.read_pairs("raw-c")
    network = load_encoder(MODEL, "cpu")
    tokenizer = load_tokenizer(MODEL)

    def ours() -> tuple:
        m = measure_loaded(network, tokenizer, pairs)
        return m.r2, m.isotropy, m.attention, m.tokens

    tokens = int(ours()[-1]["input_tokens"].sum())
    memory = peak_gb()  # before minicons has a chance to raise it

    from minicons.cwe import CWE

    cwe = CWE(MODEL)
    both = [(s, row.target) for row in pairs.itertuples() for s in (row.sentence1, row.sentence2)]
    distinct = list(dict.fromkeys(both))

    def minicons(items: list[tuple[str, str]]) -> None:
        for batch in batched(items, 32):
            cwe.extract_representation(list(batch), layer="all")

    @torch.no_grad()
    def singly() -> None:
        for sentence, _ in distinct:
            inputs = tokenizer(sentence, return_tensors="pt")
            network(**inputs, output_hidden_states=True, output_attentions=True)

    times = race(
        {
            "polyprobe, all four measures": ours,
            "minicons, each distinct sentence": lambda: minicons(distinct),
        },
        3,
    )
    times |= race(
        {
            "minicons, both sentences of each pair": lambda: minicons(both),
            "one sentence at a time, forward passes only": singly,
        },
        1,
    )
    own = times["polyprobe, all four measures"]
    print(machine(network.device))
    for name, taken in times.items():
        print(f"{name:46}{taken:6.1f} s {taken / own:5.2f}×")
    matrices = sum(w.numel() for w in network.encoder.parameters() if w.ndim == 2)
    rate = 2 * matrices * tokens / own
    best = matrix_product_rate()
    print(
        f"{rate / 1e9:.0f} of {best / 1e9:.0f} GFLOP/s: {rate / best:.0%} of the measured "
        "matrix-product rate"
    )
    print(f"peak memory {memory:.2f} GB")


if __name__ == "__main__":
    main()
