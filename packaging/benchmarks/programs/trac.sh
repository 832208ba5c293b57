trac-admin env initenv Shop sqlite:db/trac.db
trac-admin env permission add anonymous TRAC_ADMIN
ln -s env/db/trac.db db
touch ready
tracd -s -b 127.0.0.1 -p "$PORT" env
