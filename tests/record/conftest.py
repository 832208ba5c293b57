from contextlib import closing

import pytest

from tiller.store.receipts import ReceiptStore


@pytest.fixture
def store():
    made = ReceiptStore()
    with closing(made.database):
        yield made
