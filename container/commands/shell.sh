# `sandgate shell` starts here, so that it opens even if the agent has wrecked the system.
if [ "$(/own/bin/timeout 10 /bin/bash -c 'echo works' 2>/dev/null </dev/null)" = works ]; then
  exec /bin/bash --rcfile /opt/sandgate/shell.rc
fi
echo "sandgate: the system's bash is broken, so this is Sandgate's own; the next start repairs it" >&2
PATH=/own/bin:$PATH exec /own/bin/bash --norc
