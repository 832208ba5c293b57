cat > app.ini <<END
I_AM_BEING_UNSAFE_RUNNING_AS_ROOT = true
WORK_PATH = $PWD
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = $PORT
ROOT_URL = $URL/
DISABLE_SSH = true
OFFLINE_MODE = true
[database]
DB_TYPE = sqlite3
PATH = $PWD/db
[security]
INSTALL_LOCK = true
[cron.update_checker]
ENABLED = false
END
gitea -c "$PWD/app.ini" migrate
gitea -c "$PWD/app.ini" admin user create --username mira --password made-up-1 --email mira@example.org --must-change-password=false
gitea -c "$PWD/app.ini" web &
send() { curl -sf --retry 60 --retry-delay 1 --retry-connrefused -u mira:made-up-1 -H 'Content-Type: application/json' -X "$1" "$URL/api/v1/$2" -d "$3"; }
send POST user/repos '{"name": "shop"}'
for title in Release Migration Schema Docs Launch Audit Logo; do send POST repos/mira/shop/issues "{\"title\": \"$title\"}"; done
needs() { send POST "repos/mira/shop/issues/$1/dependencies" "{\"owner\": \"mira\", \"repo\": \"shop\", \"index\": $2}"; }
needs 1 2; needs 2 3; needs 1 4; needs 5 6; needs 7 4
send PATCH repos/mira/shop/issues/4 '{"state": "closed"}'
touch ready
wait
