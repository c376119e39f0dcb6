"""Started by its folder's name, so that no common word in its arguments draws a `pkill -f`."""

import os
import sys

sys.path.append(os.path.dirname(sys.path.pop(0)))

from relay.main import main

main()
