"""The chat model's probability for each of several ways to go on, read off its logits without sampling."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence

NextToken = Callable[[list[int], list[int]], Mapping[int, float]]
"""Takes tokens and the candidates for the next one, and gives probabilities that add up to 1 over the candidates."""


def chances_of(endings: Sequence[Sequence[int]], next_token: NextToken, *, negligible: float) -> list[float]:
    """The model is asked only where endings part ways. Those that together are `negligible` share alike."""
    chances = [0.0] * len(endings)

    def share_out(chance: float, among: list[int], depth: int) -> None:
        if chance < negligible or len({tuple(endings[one]) for one in among}) == 1:
            for one in among:
                chances[one] = chance / len(among)
            return
        branches = defaultdict(list)
        for one in among:
            branches[endings[one][min(depth, len(endings[one]) - 1)]].append(one)
        if len(branches) == 1:
            return share_out(chance, among, depth + 1)
        shares = next_token(list(endings[among[0]][:depth]), list(branches))
        for token, branch in branches.items():
            share_out(chance * shares.get(token, 0.0), branch, depth + 1)

    share_out(1.0, list(range(len(endings))), 0)
    return chances
