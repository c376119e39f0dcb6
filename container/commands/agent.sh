#!/bin/sh
# Each built-in agent's command is a link to this script, which has the supervisor fetch the agent
# on its first use, and then runs the agent.
name=${0##*/}
folder=/opt/sandgate/agents/$name
[ -e "$folder/installed.json" ] ||
  /own/bin/python3 -I /opt/sandgate/fetch_agent.py "$name" || exit 127
exec "$folder/commands/$name" "$@"
