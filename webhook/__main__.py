from webhook.cli.main import run

run()
