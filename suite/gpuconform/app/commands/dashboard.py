"""Open the dashboard of a store."""

import argparse

from gpuconform.app.options import add_options, settings_from


def configure(parser: argparse.ArgumentParser) -> None:
    add_options(parser.add_argument, "--store")
    parser.add_argument("--port", type=int, default=8501, metavar="N", help="default: %(default)s")
    parser.add_argument(
        "--host",
        default="127.0.0.1",
        metavar="ADDRESS",
        help="to listen on (default: %(default)s); whoever can reach it can read the store",
    )


def run(arguments: argparse.Namespace) -> int:
    from gpuconform_dashboard.server import serve

    serve(settings_from(arguments).store, arguments.host, arguments.port)
    return 0
