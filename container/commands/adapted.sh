#!/bin/sh
# An adapter for an editor runs this as its agent, which so gets Sandgate's arguments too.
eval "exec $SANDGATE_ADAPTED \"\$@\""
