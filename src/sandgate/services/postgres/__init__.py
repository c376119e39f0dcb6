"""Task databases on a Postgres server that the user controls."""
