import pytest

from belated.core import ahead


@pytest.fixture(autouse=True, params=[False, True])
def cores(request, monkeypatch):
    monkeypatch.setattr(ahead, "has_second_core", lambda: request.param)


def test_items_come_in_order_and_then_their_error():
    def items():
        yield from range(5)
        raise OSError("full")

    found = []
    with pytest.raises(OSError, match="full"), ahead.one_ahead(items()) as early:
        found.extend(early)
    assert found == list(range(5))


def test_no_more_than_one_item_is_made_in_vain():
    items = iter(range(5))
    with ahead.one_ahead(items) as early:
        next(early)
    assert next(items) <= 2
