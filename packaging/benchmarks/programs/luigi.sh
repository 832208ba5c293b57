luigid --address 127.0.0.1 --port "$PORT" --state-path state &
cat > flows.py <<'END'
import luigi


def step(name, *needs, works=True):
    def run(self):
        assert works
        open(name, "w").close()

    parts = {"run": run, "requires": lambda _: list(needs)}
    return type(name, (luigi.Task,), parts | {"output": lambda _: luigi.LocalTarget(name)})()


class VendorFile(luigi.ExternalTask):
    def output(self):
        return luigi.LocalTarget("absent")


class All(luigi.WrapperTask):
    def requires(self):
        yield step("Report", step("Load", step("Transform", step("Extract"), works=False)))
        yield step("Join", step("Rates"), step("Orders", works=False))
        yield step("Invoice", VendorFile())
END
curl -s --retry 60 --retry-delay 1 --retry-connrefused "$URL" > /dev/null
PYTHONPATH=. luigi --module flows All --scheduler-url "$URL" || true
touch ready
wait
