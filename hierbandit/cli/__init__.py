"""The ``hierbandit`` command."""

import sys
import warnings
from collections.abc import Sequence

from hierbandit.cli.arguments import ExitStatus, add_option_hints, parse_arguments
from hierbandit.cli.output import OutputRedirectedError, print_diagnostic


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command line `arguments`, by default ``sys.argv[1:]``. Return the exit status."""
    options = parse_arguments(sys.argv[1:] if arguments is None else arguments)
    printed_warnings: set[str] = set()

    def print_warning_once(message: object, *_: object, **__: object) -> None:
        if str(message) not in printed_warnings:
            printed_warnings.add(str(message))
            print_diagnostic(f"Warning: {message}")

    try:
        # Imported here so that --help and usage errors do not wait for NumPy, pandas and JAX.
        from hierbandit.cli.commands import COMMANDS

        with warnings.catch_warnings():
            warnings.showwarning = print_warning_once
            return COMMANDS[options.command](options)
    except OutputRedirectedError as error:
        print_diagnostic(f"hierbandit {options.command}: {error}")
        return ExitStatus.OUTPUT_REDIRECTED
    except (ValueError, TypeError, OSError) as error:
        print_diagnostic(f"hierbandit {options.command}: {add_option_hints(str(error))}")
        return ExitStatus.BAD_INPUT
    except KeyboardInterrupt:
        print_diagnostic("Interrupted.")
        return ExitStatus.INTERRUPTED
