"""Starts the relay.

It is run by its folder's name, so that its command line has no common word that an agent's `pkill
-f` might match.
"""

import os
import sys

sys.path.append(os.path.dirname(sys.path.pop(0)))

from relay.main import main

main()
