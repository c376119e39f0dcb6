"""A real Postgres on loopback, which trusts every connection, as many developers' servers do."""

import glob
import os
import shutil
import subprocess
import tempfile

import psycopg

from support.servers import free_port
from support.world import require


class Postgres:
    def __init__(self, tls=None, programs=None):
        found = sorted(glob.glob("/usr/lib/postgresql/*/bin/initdb")) or [shutil.which("initdb")]
        found += [programs / "initdb"] if programs else []
        require(found[-1], "a Postgres server")
        self.bin, self.folder, self.port = (
            os.path.dirname(found[-1]),
            tempfile.mkdtemp(),
            free_port(),
        )
        self.account = {"user": "nobody"} if os.geteuid() == 0 else {}
        files = [shutil.copy(file, self.folder) for file in tls or ()]
        for path in (self.folder, *files) if self.account else ():
            shutil.chown(path, **self.account)
        options = f"-h 127.0.0.1 -p {self.port} -k {self.folder} -F"
        if tls:
            options += " -c ssl=on -c ssl_cert_file={} -c ssl_key_file={}".format(*files)
        self._run("initdb", "-U", "postgres", "-A", "trust", "-E", "UTF8", "--no-sync")
        if tls:
            rules = "host all postgres all trust\nhostssl all all all scram-sha-256\n"
            with open(f"{self.folder}/data/pg_hba.conf", "w") as file:
                file.write(rules)
        self._run("pg_ctl", "-w", "-l", f"{self.folder}/log", "-o", options, "start")

    def _run(self, program, *argv):
        argv = [f"{self.bin}/{program}", "-D", f"{self.folder}/data", *argv]
        subprocess.run(argv, check=True, cwd="/", stdout=subprocess.DEVNULL, **self.account)

    def url(self, database="postgres", user="postgres"):
        return f"postgresql://{user}:adminpw@127.0.0.1:{self.port}/{database}"

    def sql(self, *statements, database="postgres"):
        with psycopg.connect(self.url(database), autocommit=True) as connection:
            for statement in statements:
                cursor = connection.execute(statement)
            return [row[0] for row in cursor] if cursor.description else None

    def made(self):
        """Databases and roles that look like Sandgate's."""
        return self.sql(
            "select datname from pg_database where datname ~ '^sg_'"
            " union all select rolname from pg_roles where rolname ~ '^sg_'"
        )

    def close(self):
        self._run("pg_ctl", "-m", "immediate", "stop")
        shutil.rmtree(self.folder)
