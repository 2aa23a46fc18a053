"""`catmon notify-test`."""

from typing import Annotated

import typer

from monitor.cli.options import DEFAULT_CONFIG, ConfigOption, Format, FormatOption
from monitor.cli.output import print_rows
from monitor.model.errors import InputError, RunError

app = typer.Typer()


@app.command("notify-test", rich_help_panel="Daemon")
def notify_test(
    config: ConfigOption = DEFAULT_CONFIG,
    receiver: Annotated[str | None, typer.Option(help="Only the receiver of this name.")] = None,
    hold: Annotated[
        int, typer.Option(min=0, max=3600, help="Seconds until it is resolved, to let a phone ring.")
    ] = 0,
    format: FormatOption = Format.table,
) -> None:
    """Send each receiver a made-up critical alert, then resolve it. This can page someone."""
    from concurrent.futures import ThreadPoolExecutor

    from monitor.config.load import load
    from monitor.notify.channel import channels
    from monitor.notify.trial import try_channel

    settings = load(config)
    if not settings.notify:
        raise InputError(f"{config}: there is no receiver to try; add one under `notify`")
    chosen = [each for each in settings.notify if receiver in (None, each.name)]
    if not chosen:
        names = ", ".join(each.name for each in settings.notify)
        raise InputError(f'{config}: no receiver is named "{receiver}"; expected one of {names}')

    targets = channels(chosen, settings.http.base_url)
    with ThreadPoolExecutor(len(targets)) as pool:
        failures = list(pool.map(lambda channel: try_channel(channel, hold=hold), targets))
    rows = [
        {
            "receiver": channel.name,
            "type": channel.settings.type,
            "delivered": failure is None,
            "error": failure and failure.reason,
        }
        for channel, failure in zip(targets, failures, strict=True)
    ]
    print_rows(rows, list(rows[0]), format)
    if failed := sum(failure is not None for failure in failures):
        raise RunError(f"{failed} of {len(targets)} receivers did not take the test alert")
