from baserate.cli import app

app()
