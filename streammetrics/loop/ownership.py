"""A metric belongs to one collection: the newest that was given it."""

from collections.abc import Mapping

from streammetrics._base.stateful import Stateful
from streammetrics._engine.stream import Stream, nested_streams
from streammetrics._inputs.errors import InputError


class Ownership:
    """Takes metrics over for a collection, and notices when a newer one has taken any of them.

    Members get the lock of their collection, so that another thread never reads a member in the
    middle of an update. The lock therefore also tells which collection a metric belongs to.

    Args:
        stream: The stream of the collection.
        members: Its members by name. The metrics that they hold are taken over too.
    """

    def __init__(self, stream: Stream, members: Mapping[str, Stateful]) -> None:
        self._stream = stream
        self._member_streams = [
            (name, inner)
            for name, member in members.items()
            for inner in (member._stream, *nested_streams(member))
        ]
        for _, inner in self._member_streams:
            inner.lock = stream.lock

    def require_all(self) -> None:
        """Raise if the collection has lost a member."""
        lock = self._stream.lock
        for name, stream in self._member_streams:
            if stream.lock is not lock:
                raise InputError(
                    f"its member {name!r} now belongs to a newer collection, and the two would "
                    "mix their data",
                    "Build one collection, and make the other from it with clone(prefix=...).",
                ).blame("MetricCollection")
