import os

import pytest

from acp import schema
from support.acp_rig import Rig
from tiller.base.redaction import is_secret_name

PARAMS = {
    "initialize": schema.InitializeRequest,
    "authenticate": schema.AuthenticateRequest,
    "session/new": schema.NewSessionRequest,
    "session/load": schema.LoadSessionRequest,
    "session/resume": schema.ResumeSessionRequest,
    "session/fork": schema.ForkSessionRequest,
    "session/list": schema.ListSessionsRequest,
    "session/prompt": schema.PromptRequest,
    "session/cancel": schema.CancelNotification,
    "session/set_mode": schema.SetSessionModeRequest,
    "session/set_config_option": schema.SetSessionConfigOptionSelectRequest,
}
# Agents use these, which this version of the SDK does not have.
OUTSIDE_THE_SDK = {"session/set_model": {"sessionId", "modelId"}, "auth/status": set()}
OUTSIDE_THE_SDK["quota/status"] = set()
RESULTS = {
    "outcome": schema.RequestPermissionResponse,
    "action": schema.AcceptElicitationResponse,
    "content": schema.ReadTextFileResponse,
    None: schema.WriteTextFileResponse,
}


def check_against_the_schema(message):
    assert message["jsonrpc"] == "2.0"
    if (method := message.get("method")) in OUTSIDE_THE_SDK:
        assert set(message["params"]) == OUTSIDE_THE_SDK[method]
        return
    if method:
        model, body = PARAMS[method], message["params"]
    elif "error" in message:
        model, body = schema.Error, message["error"]
    else:
        model, body = RESULTS[next(iter(message["result"]), None)], message["result"]
    # The SDK drops what it does not know, so the round trip is what catches a wrong name.
    assert (
        model.model_validate(body).model_dump(mode="json", by_alias=True, exclude_unset=True)
        == body
    )


@pytest.fixture
def rig(tmp_path, workspace, monkeypatch):
    for name in filter(is_secret_name, list(os.environ)):
        monkeypatch.delenv(name)
    (tmp_path / "agent").mkdir()
    rig = Rig(tmp_path / "agent", workspace)
    yield rig
    rig.store.database.close()
    for message in rig.received:
        check_against_the_schema(message)
