#!/bin/sh
# Within another `sudo`, fakeroot's library is preloaded, and need not fit Sandgate's own Python.
unset LD_PRELOAD
exec /own/bin/python3 -IS /opt/sandgate/system sudo "$@"
