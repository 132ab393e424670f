"""Which columns are worth learning from, and as what kind."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from sqlnb.engines.base import Engine, Reading
from sqlnb.queries import profile
from sqlnb.queries.counting import chunks
from sqlnb.queries.histogram import Range
from sqlnb.queries.labelled import Labelled
from sqlnb.spec import NUMBERS, TIMES, Family

_ID_NAME = re.compile(r"(?i:(^|[\W_])(id|uuid|guid|key))$|[a-z](Id|ID)$")
_FEWEST_FOR_ID = 10  # rows; fewer may all differ by chance
_FEWEST_TO_JUDGE = 200


@dataclass(frozen=True)
class Sample:
    """A column's first rows. All but `filled` describe its distinct values."""

    filled: int = 0
    values: int = 0
    singles: int = 0  # seen once
    length: float = 0
    numeric: int = 0  # spelt as a number, or as the lack of one
    fractions: int = 0


@dataclass(frozen=True)
class Wording:
    words: float = 0  # per text
    sharing: float = 0  # the share of texts that have a word in common with another
    vocabulary: float = 0  # distinct words per text


@dataclass(frozen=True)
class Verdict:
    kind: str
    reason: str
    usable: bool = True


class Profile:
    """What the labelled rows of some columns look like. Each fact is fetched once, in bulk."""

    def __init__(self, engine: Engine, labelled: Labelled, readings: Mapping[str, Reading]) -> None:
        self._engine, self._labelled, self._readings = engine, labelled.only_labelled(), readings
        self._rows = min(max(400_000 // max(len(readings), 1), 1_000), 10_000)
        self.samples: dict[str, Sample] = {}
        self.ranges: dict[str, Range] = {}  # lacks a column with no finite number

    def sample(self, columns: Iterable[str]) -> None:
        for some in chunks(name for name in columns if name not in self.samples):
            self.samples |= dict.fromkeys(some, Sample())
            values = [self._readings[name].value for name in some]
            query = profile.value_statistics(
                self._engine.syntax, self._labelled, values, self._rows
            )
            for index, *fields in self._engine.fetch(query):
                self.samples[some[index]] = Sample(*map(float, fields))  # type: ignore[arg-type]

    def measure(self, readings: Mapping[str, Reading], *, roughly: bool = False) -> None:
        """Find ranges: over all rows, or `roughly` over the first."""
        limit = self._rows if roughly else None
        # Plain ends are the quicker, and will do unless a column has an infinity or NaN.
        for finite in (False, True):
            for some in chunks([name for name in readings if name not in self.ranges]):
                numbers = [readings[name].value for name in some]
                (ends,) = self._engine.fetch(profile.ranges(self._labelled, numbers, finite, limit))
                for name, low, high in zip(some, ends[::2], ends[1::2], strict=True):
                    if low is not None and math.isfinite(low) and math.isfinite(high):
                        self.ranges[name] = low, high

    def verdicts(self, columns: list[str]) -> dict[str, Verdict]:
        families = {name: self._readings[name].family for name in columns}
        self.measure({name: self._readings[name] for name in columns if families[name] in NUMBERS})
        self.sample(n for n in columns if families[n] not in (Family.FLOAT, Family.DECIMAL))
        texts = [name for name in columns if families[name] is Family.TEXT]
        wordings = self._wordings(self._labelled, [n for n in texts if not self._is_sparse(n)])
        for name in filter(self._is_sparse, texts):
            filled = self._labelled.filled(self._readings[name].value)
            closer = Profile(self._engine, filled, {name: self._readings[name]})
            closer.sample([name])
            self.samples |= closer.samples
            wordings |= self._wordings(filled, [name])
        return {name: self._verdict(name, wordings.get(name, Wording())) for name in columns}

    def _is_sparse(self, name: str) -> bool:
        return self._labelled.count > self._rows and self.samples[name].filled < _FEWEST_TO_JUDGE

    def _wordings(self, labelled: Labelled, columns: list[str]) -> dict[str, Wording]:
        wordings: dict[str, Wording] = {}
        for some in chunks(name for name in columns if _could_be_text(self.samples[name])):
            values = [self._readings[name].value for name in some]
            # Fewer rows tell as much about words, and cost a good deal less.
            query = profile.word_statistics(self._engine.syntax, labelled, values, self._rows // 5)
            wordings |= {some[index]: Wording(*rest) for index, *rest in self._engine.fetch(query)}
        return wordings

    def _verdict(self, name: str, wording: Wording) -> Verdict:
        family = self._readings[name].family
        if family in NUMBERS:
            verdict = Verdict("binned", "numbers")
        elif family in TIMES:
            verdict = Verdict("calendar", "dates" if family is Family.DATE else "timestamps")
        elif family is Family.LIST:
            verdict = Verdict("multinomial", "lists of tokens")
        elif family is Family.TEXT and _is_numeric(self.samples[name]):
            verdict = Verdict("binned", "numbers, held as text")
        elif family is Family.TEXT and _is_text(self.samples[name], wording):
            verdict = Verdict("multinomial", f"text of about {wording.words:.0f} words")
        else:
            verdict = Verdict("categorical", "true or false" if family is Family.BOOLEAN else "")
        if flaw := self._flaw(name, verdict.kind):
            return Verdict(verdict.kind, flaw, usable=False)
        return verdict if verdict.reason else Verdict(verdict.kind, "values that repeat")

    def _flaw(self, name: str, kind: str) -> str:
        """Why a column can tell nothing, if so. A sample only raises the suspicion."""
        family, sample = self._readings[name].family, self.samples.get(name, Sample())
        if family in NUMBERS:
            if name not in self.ranges:
                return "empty"
            low, high = self.ranges[name]
            if low == high:
                return "constant"
            if family is Family.INTEGER and sample.values == sample.filled:
                filled, values = self._distinct(name, sample)
                # Measurements this dense would repeat about ten times by chance.
                dense = filled >= _FEWEST_FOR_ID and filled**2 >= 20 * (high - low)
                if values == filled and (dense or _ID_NAME.search(name)):
                    return "identifier: every value differs"
            return ""
        if sample.values <= 1 and (values := self._distinct(name, sample)[1]) <= 1:
            return "constant" if values else "empty"
        if kind == "categorical" and sample.values >= 0.95 * sample.filled:
            filled, values = self._distinct(name, sample)
            if values >= 0.95 * filled and (filled >= _FEWEST_FOR_ID or _ID_NAME.search(name)):
                return "identifier: nearly every value differs"
        return ""

    def _distinct(self, name: str, sample: Sample) -> tuple[int, int]:
        if self._labelled.count <= self._rows:
            return sample.filled, sample.values
        reading = self._readings[name]
        ((filled, values),) = self._engine.fetch(profile.distinct_count(self._labelled, reading))
        return filled, values


def _is_numeric(sample: Sample) -> bool:
    """Whole numbers held as text are more likely codes, so this wants fractions."""
    return sample.numeric == sample.values > 20 and sample.fractions > sample.values / 2


def _could_be_text(sample: Sample) -> bool:
    return sample.values > 1 and sample.length >= 2 and sample.numeric < sample.values


def _is_text(sample: Sample, wording: Wording) -> bool:
    """Whether words would say more than whole values: these share words, and often are new."""
    if wording.words < 1.5 or wording.sharing < 0.5:
        return False
    often_new = sample.singles >= 0.1 * sample.filled
    recombined = sample.values >= 10 and wording.vocabulary <= 1
    return often_new or recombined or wording.words >= 6
