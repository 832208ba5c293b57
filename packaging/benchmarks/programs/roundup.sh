roundup-admin -i tracker install classic sqlite "tracker_web=$URL/t/,mail_domain=example.org,mail_host=localhost,mail_debug=$PWD/mail"
echo "db.security.addPermissionToRole('Anonymous', 'Create'); db.security.addPermissionToRole('Anonymous', 'Edit'); db.security.addPermissionToRole('Anonymous', 'View')" >> tracker/schema.py
roundup-admin -i tracker initialise made-up-1
roundup-admin -i tracker create issue title=First priority=bug
ln -s tracker/db/db db
touch ready
# Its own server refuses to run as root.
python -c "
from wsgiref.simple_server import make_server
from wsgiref.util import shift_path_info
from roundup.cgi.wsgi_handler import RequestDispatcher
tracker = RequestDispatcher('tracker')
make_server('127.0.0.1', $PORT, lambda given, start: (shift_path_info(given), tracker(given, start))[1]).serve_forever()"
