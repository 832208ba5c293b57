export PREFECT_API_URL=$URL/api PREFECT_SERVER_ANALYTICS_ENABLED=false PREFECT_UI_ENABLED=false
prefect server start --host 127.0.0.1 --port "$PORT" &
cat > flows.py <<'END'
from pathlib import Path

from prefect import allow_failure, flow, runtime, task


def step(name, *needs, works=True):
    def run():
        assert works, "No such table"

    return task(run, name=name, task_run_name=name).submit(wait_for=list(needs))


@flow
def nightly():
    Path("run").write_text(runtime.flow_run.id)
    ends = [
        step("report", step("load", step("transform", step("extract"), works=False))),
        step("join", step("rates"), step("orders", works=False)),
        step("ship", step("package", allow_failure(step("lint", works=False)), works=False)),
    ]
    for end in ends:
        end.wait()


nightly(return_state=True)
END
curl -s --retry 120 --retry-delay 1 --retry-connrefused "$URL/api/health"
python flows.py
sleep 8  # the server records task runs in batches
touch ready
wait
