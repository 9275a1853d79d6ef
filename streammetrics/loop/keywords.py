"""The keywords that a collection takes for its members, and the errors for wrong ones."""

from collections.abc import Collection
from typing import NamedTuple

from streammetrics._inputs.errors import InputError

_WHO_TAKES = {
    "groups": "For a result for each group, wrap a member in Sliced. To rank the items of each "
    "query, wrap it in ByQuery.",
    "baseline": "To compare two models, wrap a member in Compared.",
}


class Keywords(NamedTuple):
    """The keywords of an `update_state`, apart from the labels, predictions and weights."""

    required: frozenset[str] = frozenset()
    optional: frozenset[str] = frozenset()

    def require_match(self, given: Collection[str]) -> None:
        """Raise if a keyword is missing, or would reach no member."""
        if self.required.symmetric_difference(given) <= self.optional - self.required:
            return
        unknown = sorted(set(given) - self.required - self.optional)
        for name in unknown:
            if name in _WHO_TAKES:
                raise InputError(f"{name} was given, but no member takes it", _WHO_TAKES[name])
        if unknown:
            problem = f"no member takes the keyword {unknown[0]}"
            fix = f"To average it, add Mean(name={unknown[0]!r}). A keyword has no prefix."
        else:
            missing = min(self.required.difference(given))
            problem = f"a member needs the keyword {missing}"
            fix = f"Pass {missing}=... with every batch."
        if self.required:
            problem += f": the keywords must be {sorted(self.required)}"
        if self.optional - self.required:
            problem += f"; optional ones are {sorted(self.optional - self.required)}"
        raise InputError(f"{problem}; received {sorted(given)}", fix)
