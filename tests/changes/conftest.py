import pytest

from support.review import Bench


@pytest.fixture
def bench(workspace):
    made = Bench(workspace)
    yield made
    made.tasks.database.close()
    made.receipts.database.close()
