"""Made-up logins to AWS and Google Cloud, and stand-ins for the servers that renew them."""

import hashlib
import json
import sys
import time
from datetime import UTC, datetime, timedelta

from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from support.servers import Model, Site

# Each secret starts with Model.KEY, so that one search finds any of them.
AWS_SECRET = f"{Model.KEY}-aws"
SESSION_TOKEN, SSO_TOKEN = f"{Model.KEY}-session", f"{Model.KEY}-sso"
REGION, PROJECT = "eu-west-1", "acme"
SSO_CONFIG = f"""
[profile work]
region = {REGION}
sso_session = acme
sso_account_id = 111111111111
sso_role_name = Developer
[sso-session acme]
sso_region = {REGION}
sso_start_url = https://acme.invalid/start
"""
# The scripted model's options for each provider.
MODEL_OPTIONS = {"bedrock": ("--aws-secret", AWS_SECRET), "local": ("--service", "local")}


class Issuer(Site):
    """AWS's portal for single sign-on, and Google's server for tokens.

    What it issues lasts for `server.lifetime` seconds.
    """

    def do_GET(self):
        if self.headers["x-amz-sso_bearer_token"] != SSO_TOKEN:
            return self.reply(b"{}", 401, x_amzn_errortype="UnauthorizedException")
        self.server.seen.append(self.path)
        role = {
            "accessKeyId": f"ASIA{len(self.server.seen)}",
            "secretAccessKey": AWS_SECRET,
            "sessionToken": SESSION_TOKEN,
            "expiration": int(time.time() + self.server.lifetime) * 1000,
        }
        return self.reply(json.dumps({"roleCredentials": role}).encode())

    def do_POST(self):
        self.server.seen.append(self.body())
        token = {"access_token": self.server.token, "expires_in": self.server.lifetime}
        if not self.server.token:
            return self.reply(b'{"error": "invalid_grant"}', 400)
        return self.reply(json.dumps(token).encode())


def issuer(web):
    server = web("127.0.0.1", handler=Issuer)
    server.lifetime, server.token = 3600, Model.KEY
    return server


def sso_login(world, hours=8):
    """Leaves what `aws sso login` does."""
    until = (datetime.now(UTC) + timedelta(hours=hours)).strftime("%Y-%m-%dT%H:%M:%SZ")
    token = json.dumps({"accessToken": SSO_TOKEN, "expiresAt": until})
    world.write(
        {f".aws/sso/cache/{hashlib.sha1(b'acme').hexdigest()}.json": token}, world.user_home
    )


def aws_keys(world, access_key):
    text = f"[default]\naws_access_key_id = {access_key}\naws_secret_access_key = {AWS_SECRET}\n"
    world.write({".aws/credentials": text}, world.user_home)


def service_account(world, server):
    key = rsa.generate_private_key(65537, 2048).private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    account = {"type": "service_account", "project_id": PROJECT, "private_key": key.decode()}
    account |= {"client_email": "robot@acme.invalid", "token_uri": server.url}
    world.write({"robot.json": json.dumps(account)}, world.user_home)
    world.env["GOOGLE_APPLICATION_CREDENTIALS"] = str(world.user_home / "robot.json")


def sg(world, *argv, **options):
    """Runs in a process of its own, since botocore keeps the home that it was imported with."""
    return world.run(sys.executable, "-m", "sandgate", *argv, **options)


def add_key(world, web, provider, url):
    """Logs the user in, and runs the one `secret add` that names the key. Returns the issuer."""
    server, options = issuer(web), []
    if provider == "bedrock":
        world.env["AWS_ENDPOINT_URL_SSO"], options = server.url, ["--aws-profile", "work"]
        world.write({".aws/config": SSO_CONFIG}, world.user_home)
        sso_login(world)
    elif provider == "vertex":
        service_account(world, server)
    elif provider != "local":
        world.env["MADE_UP_KEY"], options = Model.KEY, ["--from-env", "MADE_UP_KEY"]
    sg(world, "secret", "add", provider, "--upstream", url, *options)
    return server
