"""The flags with which a command reaches the daemon."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, ClassVar

import typer

from schedd.rpc.client import DEFAULT_TARGET, Client
from schedd.security.credentials import Credentials


def _flag(about: str, variable: str, metavar: str = "FILE") -> Any:
    return typer.Option(help=about, envvar=variable, metavar=metavar)


@dataclass(frozen=True)
class ClientFlags:
    TITLE: ClassVar = "The daemon"

    target: Annotated[
        str, _flag("Its gRPC address, or unix:PATH.", "SCHEDD_TARGET", "HOST:PORT")
    ] = DEFAULT_TARGET
    ca: Annotated[Path | None, _flag("Use TLS, and trust this CA.", "SCHEDD_CA")] = None
    client_cert: Annotated[Path | None, _flag("For mutual TLS.", "SCHEDD_CLIENT_CERT")] = None
    client_key: Annotated[Path | None, _flag("Its key.", "SCHEDD_CLIENT_KEY")] = None
    token_file: Annotated[
        Path | None, _flag("Holds a token. Or put that in SCHEDD_TOKEN.", "SCHEDD_TOKEN_FILE")
    ] = None

    def connect(self, **settings: float) -> Client:
        credentials = Credentials(
            ca=self.ca,
            client_cert=self.client_cert,
            client_key=self.client_key,
            token_file=self.token_file,
            token=os.environ.get("SCHEDD_TOKEN"),
        )
        return Client(self.target, credentials=credentials, **settings)
