"""Carries a profile's login and imports between its store and a project's agent volume.

`follower` runs in the sandbox, which can only read the store. `keeper` runs in a container of its
own, which alone can write it. Both take an `Order` from the host, as JSON.
"""
