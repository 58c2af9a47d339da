# Check for Python, or install it. This is a script because no Ansible module can run without Python.
#   look INTERPRETER   prints present, missing or missing-as-root, or fails and says why the host is unsupported
#   install            installs python3
set -eu

if [ "$1" = install ]; then
    export DEBIAN_FRONTEND=noninteractive NEEDRESTART_SUSPEND=1 NEEDRESTART_MODE=l
    apt-get update -qq || true
    exec apt-get install -qq --yes --no-install-recommends --no-remove -o DPkg::Lock::Timeout=300 python3 </dev/null
fi

for python in "$2" python3; do
    # python3-minimal alone lacks much of the standard library.
    if $python -c 'import sys, sqlite3; sys.exit(sys.version_info < (3, 10))' >/dev/null 2>&1; then
        echo present
        exit
    fi
done

ID='' ID_LIKE='' VERSION_ID='' PRETTY_NAME=$(uname -s)
release=${3:-/etc/os-release}
[ ! -r "$release" ] || . "$release"
# Debian's testing branch has no number, and a derivative's own number says nothing.
case "$ID:$VERSION_ID: $ID_LIKE" in
    debian:[1-9]:* | debian:1[01]:* | ubuntu:1?.* | ubuntu:2[01].*) supported=no ;;
    debian:* | ubuntu:* | *\ debian* | *\ ubuntu*) supported=yes ;;
    *) supported=no ;;
esac
if [ $supported = no ] || python3 -c 'import sys; sys.exit(sys.version_info >= (3, 10))' >/dev/null 2>&1; then
    echo "This host runs $PRETTY_NAME without Python 3.10 or later. A brain host needs Debian 12+ or Ubuntu 22.04+."
    exit 3
fi
if [ "$(id -u)" = 0 ]; then echo missing-as-root; else echo missing; fi
