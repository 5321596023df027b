"""Run one service: `python -m pellucid_services vision|explain|query|console`."""

import click

from pellucid.api import HOSTS, Host
from pellucid.errors import PellucidError
from pellucid.listening import check_exposure
from pellucid.logs import configure_logs
from pellucid.settings import load_settings


@click.command()
@click.argument("service", type=click.Choice([*HOSTS, "console"]))
def main(service: Host) -> None:
    """Run one of Pellucid's services, as the PELLUCID_ variables say."""
    try:
        settings = load_settings()
        check_exposure(settings)
        configure_logs(settings, service)
        if service in HOSTS:
            from pellucid_services.server import serve

            serve(service, settings)
        else:
            from pellucid_services.console import serve_console

            serve_console(settings)
    except PellucidError as error:
        raise click.ClickException(str(error)) from None


if __name__ == "__main__":
    main()
