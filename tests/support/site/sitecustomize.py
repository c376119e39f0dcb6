"""On PYTHONPATH, this gives the local back end to each of Sandgate's processes."""

import sys

if any("sandgate" in word or "agent-" in word for word in sys.orig_argv[1:]):
    from sandgate.backends import registry

    registry.BACKENDS["local"] = "support.local_backend:LocalBackend"
