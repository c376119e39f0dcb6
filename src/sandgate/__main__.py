from sandgate.cli.main import sandgate

sandgate()
