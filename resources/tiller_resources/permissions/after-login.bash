# Bash reads this after a login shell's profile, which may have put the real git first on PATH.
if shopt -q login_shell; then PATH=${BASH_SOURCE[0]%/*}/bin:$PATH; fi
