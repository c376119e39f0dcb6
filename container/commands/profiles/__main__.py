"""Usage: profiles ORDER. Started by its folder's name, as the relay is."""

import json
import os
import sys

sys.path.append(os.path.dirname(sys.path.pop(0)))

from profiles.order import Order

order = Order(**json.loads(sys.argv[1]))
if order.task in ("follow", "follow-once"):
    from profiles import follower

    follower.main(order)
else:
    from profiles import keeper

    keeper.main(order)
