"""`python -m cellfathom`."""

from .cli import app

app(prog_name="cellfathom")
