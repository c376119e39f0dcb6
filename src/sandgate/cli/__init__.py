"""Parse, call, render. The only code that prints or asks."""
