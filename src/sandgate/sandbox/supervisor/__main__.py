"""The supervisor's entry point."""

import gc

gc.set_threshold(100_000)  # Collecting garbage during the imports would slow every start down.

from sandgate.sandbox.supervisor.main import main  # noqa: E402

main()
