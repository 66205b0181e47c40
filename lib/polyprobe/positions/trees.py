"""The highest-scoring dependency tree with a single root."""

import numpy as np


def best_tree(scores: np.ndarray) -> list[int]:
    """Each word's head, from `scores[dependent, head]`, where index 0 is the root."""
    scores = scores.astype(np.float64)
    finite = scores[np.isfinite(scores)]
    np.fill_diagonal(scores, -np.inf)
    # A good parser's best heads mostly form such a tree already. A tie would list a word twice.
    best = np.nonzero(scores[1:] == scores[1:].max(axis=1, keepdims=True))[1].tolist()
    if len(best) == len(scores) - 1 and best.count(0) == 1 and _find_cycle([0, *best]) is None:
        return best
    # Every tree pays this toll once, and a second arc from the root could never earn it back.
    scores[:, 0] -= 1 + len(scores) * (finite.max() - finite.min())

    # Chu-Liu-Edmonds: while the best heads form a cycle, treat the cycle as one word.
    contractions = []
    while True:
        heads = scores.argmax(axis=1)
        heads[0] = 0
        cycle = _find_cycle(heads.tolist())
        if cycle is None:
            break
        outside = np.ones(len(scores), bool)
        outside[cycle] = False
        rest = np.flatnonzero(outside)
        entering = scores[cycle][:, rest] - scores[cycle, heads[cycle]][:, None]
        leaving = scores[rest][:, cycle]
        smaller = np.full((len(rest) + 1, len(rest) + 1), -np.inf)
        smaller[:-1, :-1] = scores[rest][:, rest]
        smaller[-1, :-1], smaller[:-1, -1] = entering.max(axis=0), leaving.max(axis=1)
        entry, exit_ = cycle[entering.argmax(axis=0)], cycle[leaving.argmax(axis=1)]
        contractions.append((heads, rest, entry, exit_))
        scores = smaller

    for larger, rest, entry, exit_ in reversed(contractions):
        from_cycle = heads[:-1] == len(rest)
        larger[rest] = np.where(from_cycle, exit_, rest[np.where(from_cycle, 0, heads[:-1])])
        larger[entry[heads[-1]]] = rest[heads[-1]]  # the one arc that breaks the cycle
        heads = larger
    return heads[1:].tolist()


def _find_cycle(heads: list[int]) -> np.ndarray | None:
    reached_from = [0] * len(heads)
    for start in range(1, len(heads)):
        word, path = start, []
        while word and not reached_from[word]:
            reached_from[word] = start
            path.append(word)
            word = heads[word]
        if word and reached_from[word] == start:
            return np.array(path[path.index(word) :])
    return None
