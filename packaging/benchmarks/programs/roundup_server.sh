touch ready
# Its own server refuses to run as root.
python -c "
from wsgiref.simple_server import make_server
from wsgiref.util import shift_path_info
from roundup.cgi.wsgi_handler import RequestDispatcher
tracker = RequestDispatcher('tracker')
make_server('127.0.0.1', $PORT, lambda given, start: (shift_path_info(given), tracker(given, start))[1]).serve_forever()"
