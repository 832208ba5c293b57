roundup-admin -i tracker install devel sqlite "tracker_web=$URL/t/,mail_domain=example.org,mail_host=localhost,mail_debug=$PWD/mail"
echo "for name in ('Rest Access', 'View'): db.security.addPermissionToRole('Anonymous', name)" >> tracker/schema.py
roundup-admin -i tracker initialise made-up-1
task() { roundup-admin -i tracker create task "title=$1" "status=$2" "dependencies=$3"; }
task Schema open; task Docs closed; task Migration pending 1; task Release pending 2,3; task Logo open 2
. "$SETUPS/roundup_server.sh"
