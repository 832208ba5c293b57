from datetime import UTC, datetime, timedelta

import pytest

from support.acp_rig import END, until
from tiller.store.quotas import Quotas
from tiller_providers.acp.definition import QuotaPools
from tiller_providers.acp.quota import windows_in

NOW = datetime.now(UTC).replace(microsecond=0)
SOON, LATER = NOW + timedelta(hours=2), NOW + timedelta(days=3)


def meter(percent, window="PT5H", resets=SOON):
    return {"meterId": "m", "usedPercent": percent, "window": window, "resetsAt": str(resets)}


def pools(**meters):
    return {"pools": [{"poolId": id, "meters": each} for id, each in meters.items()]}


async def test_the_quota_is_asked_for_and_follows_updates(rig):
    pushed = {"method": "quota/status_update", "params": pools(plan=[meter(100)])}
    rig.script([pushed, END], can={"quota": {}}, quota_status=[{"result": pools(plan=[meter(40)])}])
    async with rig.opened() as provider:
        await until(Quotas(rig.memos).all)
        quota = (await rig.offer()).quota
        assert (quota.tightest().label, quota.tightest().used) == ("5-hour", 0.4)
        assert quota.spent_until() is None
        await provider.run("go", rig)
    quota = (await rig.offer()).quota
    assert quota.spent_until() == SOON
    assert quota.as_of(LATER).tightest().used == 0


async def test_a_pool_of_one_model_and_paid_usage_hold_back_no_other_model(rig):
    status = pools(plan=[meter(20)], opus=[meter(100, "P7D", LATER)], extra=[meter(100, "P1M")])
    Quotas(rig.memos).keep("a", windows_in(status, QuotaPools("plan", "extra")))
    quota = Quotas(rig.memos).get("a")
    assert [window.label for window in quota.windows] == ["5-hour", "opus weekly", "extra"]
    assert quota.spent_until("claude-opus-5") == LATER
    assert quota.tightest("claude-haiku-5").used == 0.2


@pytest.mark.parametrize("junk", [None, "x", -1, [], {}, "0001-01-01T00:00:00+14:00"])
def test_a_meter_of_junk_is_left_out(junk):
    fields = dict.fromkeys(["usedPercent", "used", "limit", "window", "resetsAt", "label"], junk)
    assert windows_in(pools(plan=[fields, junk], other=junk), QuotaPools()) == []
