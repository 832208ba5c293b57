export AIRFLOW_HOME=$PWD AIRFLOW__CORE__LOAD_EXAMPLES=False AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_ALL_ADMINS=True
mkdir dags
cat > dags/all.py <<'END'
from airflow.providers.standard.operators.bash import BashOperator
from airflow.sdk import DAG


def step(name, works=True, **more):
    return BashOperator(task_id=name, bash_command="true" if works else "false", **more)


with DAG("nightly") as nightly:
    step("extract") >> step("transform", False) >> step("load") >> step("report")
    [step("fetch_rates"), step("fetch_orders", False)] >> step("join")
    step("probe", False) >> step("cleanup", trigger_rule="all_done") >> step("archive")
    step("lint", False) >> step("package", False, trigger_rule="all_done") >> step("ship")
with DAG("weekly") as weekly:
    step("snapshot", False) >> step("upload")

if __name__ == "__main__":
    nightly.test()
    weekly.test()
END
airflow db migrate
airflow dags reserialize
python dags/all.py
airflow api-server --host 127.0.0.1 --port "$PORT" --workers 1 &
curl -sf --retry 90 --retry-delay 1 --retry-connrefused "$URL/auth/token" | cut -d'"' -f4 > token
touch ready
wait
