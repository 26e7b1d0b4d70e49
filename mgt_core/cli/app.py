from typing import Annotated

import typer

from mgt_core.cli.options import PluginFiles


def command(
    port: Annotated[int | None, typer.Option(min=1, max=65535, help="By default, the first free from 7860.")] = None,
    share: Annotated[bool, typer.Option("--share", help="Open a public Gradio link. Implies --public.")] = False,
    public: Annotated[bool, typer.Option("--public", help="Offer only what is safe for strangers.")] = False,
    user: Annotated[str | None, typer.Option(help="Ask for this user name and the password.")] = None,
    password: Annotated[
        str | None, typer.Option(help="Other users of this computer can see a flag: prefer MGT_APP_PASSWORD.")
    ] = None,
    plugin: PluginFiles = None,
) -> None:
    """Serve the app on this computer."""
    from mgt_core.ui.app import launch

    launch(port=port, share=share, public=public, user=user, password=password, plugins=plugin or ())
