"""Usage: profiles ORDER. Runs the follower or the keeper, depending on the order's task.

Like the relay, this program is started by its folder's name.
"""

import json
import os
import sys

sys.path.append(os.path.dirname(sys.path.pop(0)))

from profiles.order import Order

order = Order(**json.loads(sys.argv[1]))
if order.task in ("follow", "follow-once"):
    from profiles import follower

    follower.main(order)
elif order.task == "erase":  # For a volume that no other workspace shares.
    from profiles import fields

    print("erased" if fields.erase(order, order.project) else "", end="")
else:
    from profiles import keeper

    keeper.main(order)
