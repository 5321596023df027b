"""Run one service: `python -m pellucid_services vision|explain|query|console`."""

import click

from pellucid.api import HOSTS, SERVERS, Host
from pellucid.errors import PellucidError
from pellucid.listening import check_exposure
from pellucid.logs import configure_logs
from pellucid.settings import load_settings


@click.command()
@click.argument("service", type=click.Choice(SERVERS))
@click.option("--warm-up", is_flag=True, help="Compile and cache its kernels, and stop.")
def main(service: Host, warm_up: bool) -> None:
    """Run one of Pellucid's services, as the PELLUCID_ variables say."""
    try:
        settings = load_settings()
        check_exposure(settings)
        configure_logs(settings, service)
        if warm_up:
            from pellucid_services.server import prepare

            prepare(service, settings)
        elif service in HOSTS:
            from pellucid_services.server import serve

            serve(service, settings)
        else:
            from pellucid_services.console import serve_console

            serve_console(settings)
    except PellucidError as error:
        raise click.ClickException(str(error)) from None


if __name__ == "__main__":
    main()
