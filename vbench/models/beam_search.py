"""Beam search as transformers 4.33 ranks it. Later versions choose other captions, and so other scores."""

from dataclasses import dataclass, field

BEAMS = 3

Tokens = tuple[int, ...]
Candidate = tuple[float, int, int]  # the sum of log-probabilities, the beam and its next token


@dataclass
class BeamSearch:
    """The bookkeeping for one caption. Lengths include the prompt."""

    beams: list[Tokens]
    end: int
    sums: list[float] = field(default_factory=lambda: [0.0] + [-1e9] * (BEAMS - 1))
    finished: list[tuple[float, Tokens]] = field(default_factory=list)
    done: bool = False

    def advance(self, candidates: list[Candidate]) -> list[int]:
        """Take the best 2 * BEAMS candidates, best first. Returns the beam that each new one grew from."""
        length, alive = len(self.beams[0]), []
        for rank, (total, beam, token) in enumerate(candidates):
            if token != self.end:
                alive.append((total, beam, token))
            elif rank < BEAMS:
                self._finish(total, self.beams[beam])
            if len(alive) == BEAMS:
                break
        self.done = len(self.finished) == BEAMS and self.finished[-1][0] >= candidates[0][0] / (length + 1)
        self.sums = [total for total, _, _ in alive]
        self.beams = [(*self.beams[beam], token) for _, beam, token in alive]
        return [beam for _, beam, _ in alive]

    def best(self) -> Tokens:
        if not self.done:
            for total, tokens in zip(self.sums, self.beams, strict=True):
                self._finish(total, tokens)
        return self.finished[0][1]

    def _finish(self, total: float, tokens: Tokens) -> None:
        self.finished = sorted([*self.finished, (total / len(tokens), tokens)], key=lambda entry: -entry[0])[:BEAMS]
