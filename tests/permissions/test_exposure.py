"""Which commands of an outside agent would print a protected file."""

import subprocess

import pytest

from tiller.permissions.exposure import Exposure, prints_variables

PRINTING = r"""
cat .env
cat ./deploy/../.env
cat < .env
cat .e*
cat link.txt
cd deploy && head prod.env
bash -lc 'cat .env'
sed -n 1,5p .env
awk '{print}' .env
grep -rn COLOUR .
grep COLOUR .env
grep -e COLOUR .env
git diff
git show :deploy/prod.env
git remote -v
diff .env .env.example
for f in .env; do cat $f; done
echo "$(cat .env)"
echo $(<.env)
find . -name '.env' -exec cat {} +
find . -type f -exec grep COLOUR {} +
find . -name '*.env' | xargs cat
python3 -c "print(open('.env').read())"
node -e "console.log(require('fs').readFileSync('.env', 'utf8'))"
source .env && echo $COLOUR
set -a; . ./.env; env
cp .env /dev/stdout
""".strip().splitlines()
HARMLESS = r"""
ls -la
cat app.py .env.example
cat .gitignore
grep -rn size .
grep -rl COLOUR .
grep -rn '.env' app.py
grep -r COLOUR . --exclude='*.env'
git status
git diff --stat
git diff app.py
git log --oneline
echo .env >> .gitignore
test -f .env && echo present
find . -name '*.py' -exec cat {} +
find . -name '*.py' | xargs grep size
source .env && pytest
docker compose --env-file .env up
python3 -c "import os; print(os.environ.get('HOME'))"
node -e "console.log(process.env.HOME)"
""".strip().splitlines()


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    folder = tmp_path_factory.mktemp("project")
    (folder / "deploy").mkdir()
    for name in (".env", "deploy/prod.env"):
        (folder / name).write_text("COLOUR=plum\n")
    for name, text in {
        ".env.example": "A=\n",
        "app.py": "size = 1\n",
        ".gitignore": ".env",
    }.items():
        (folder / name).write_text(text)
    (folder / "link.txt").symlink_to(".env")
    setup = (
        "git init -q && git add -N deploy app.py && git remote add a https://me:pw@example.com/a"
    )
    subprocess.run(setup, shell=True, cwd=folder, check=True)
    return folder


@pytest.mark.parametrize("line", PRINTING + HARMLESS)
def test_a_command_is_refused_only_if_it_would_print_a_secret(project, line):
    assert bool(Exposure(project).printed_by(line)) == (line in PRINTING)


def test_printing_a_loaded_variable_is_seen():
    printing = ["env", "env | sort", "printenv", "printenv COLOUR", 'echo "${COLOUR}"', "export -p"]
    harmless = ["env A=1 pytest", "printenv HOME", "echo $HOME COLOUR", "export A=1"]
    assert [line for line in printing + harmless if prints_variables(line, {"COLOUR"})] == printing
