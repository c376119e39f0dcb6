"""Speaks to a running sandbox's gateway from the test, as a program inside would. For the local back end."""

import http.client
import ssl

from sandgate.config.addresses import BROKER_PORT, PROXY_PORT


def answer_to(connection, method, target, body=None, **headers):
    connection.request(method, target, body, {k.replace("_", "-"): v for k, v in headers.items()})
    response = connection.getresponse()
    return response.status, response.read().decode()


def to_proxy(world):
    return http.client.HTTPConnection("127.0.0.1", world.port(PROXY_PORT), timeout=60)


def to_broker(world):
    return http.client.HTTPConnection("127.0.0.1", world.port(BROKER_PORT), timeout=60)


def through_tls(world, server, trusted=None):
    """By default it trusts the sandbox's own authority, and nothing else."""
    (container,) = world.labelled()
    trusted = trusted or world.backend.folder("container", container.name) / "files/authority.crt"
    context = ssl.create_default_context(cafile=trusted)
    context.verify_flags |= ssl.VERIFY_X509_STRICT
    connection = http.client.HTTPSConnection(
        "127.0.0.1", world.port(PROXY_PORT), timeout=60, context=context
    )
    connection.set_tunnel(server.server_address[0], server.port)
    return connection


def ask(world, port, target, body=None, **headers):
    connection = http.client.HTTPConnection("127.0.0.1", world.port(port), timeout=20)
    try:
        connection.request("POST" if body else "GET", target, body, headers)
        response = connection.getresponse()
        return response.status, response.read().decode()
    except OSError:
        return None, ""
    finally:
        connection.close()
