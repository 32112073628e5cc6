"""A clock that counts passes and steps, so that a repair is the same on a busy machine."""

import pytest


@pytest.fixture
def counted_time(monkeypatch):
    """Returns a list whose one item is the seconds that have been charged."""
    from tfinv import clock
    from tfinv.loading.model import Model
    from tfinv.training.loop.stopping import ByClock

    spent = [0.0]

    def charge(owner, name, seconds):
        method = getattr(owner, name)

        def charged(self, *arguments):
            spent[0] += seconds(*arguments)
            return method(self, *arguments)

        monkeypatch.setattr(owner, name, charged)

    charge(Model, "score", lambda batch: 0.001 * len(batch))
    charge(ByClock, "count_step", lambda: 5)
    monkeypatch.setattr(clock, "monotonic", lambda: spent[0])
    return spent
