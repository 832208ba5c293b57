roundup-admin -i tracker install classic sqlite "tracker_web=$URL/t/,mail_domain=example.org,mail_host=localhost,mail_debug=$PWD/mail"
echo "db.security.addPermissionToRole('Anonymous', 'Create'); db.security.addPermissionToRole('Anonymous', 'Edit'); db.security.addPermissionToRole('Anonymous', 'View')" >> tracker/schema.py
roundup-admin -i tracker initialise made-up-1
roundup-admin -i tracker create issue title=First priority=bug
ln -s tracker/db/db db
. "$SETUPS/roundup_server.sh"
