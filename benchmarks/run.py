"""Measure the figures of docs/performance.md, and write them there. Needs Linux.

Run it on an otherwise idle machine. All data are simulated.
"""

import argparse
import os
import re
import shutil
from pathlib import Path

import choice_sets
import gpu
import hssm_comparison
import model_library
import operations
import paper_size
import paper_tools
import scaling
import stan_comparison
from harness import ROOT, Settings, describe_processor

PAGE_PATH = ROOT / "docs" / "performance.md"
SECTIONS = {
    "gradient": paper_size.run_gradient_benchmark,
    "paper": paper_size.run_fit_benchmark,
    "growth": scaling.run_benchmark,
    "operations": operations.run_benchmark,
    "library": model_library.run_benchmark,
    "offers": choice_sets.run_benchmark,
    "tools": paper_tools.run_benchmark,
    "stan": stan_comparison.run_benchmark,
    "hssm": hssm_comparison.run_benchmark,
    "gpu": gpu.run_benchmark,
}


def compile_section_pattern(name: str) -> re.Pattern[str]:
    """Return a pattern for the page's text between the HTML comments of the section `name`."""
    return re.compile(rf"(?<=<!-- {name} -->\n).*?(?=<!-- end {name} -->)", re.DOTALL)


def write_section(name: str, text: str) -> None:
    """Replace the section `name` of the page with `text`."""
    page = PAGE_PATH.read_text(encoding="utf-8")
    PAGE_PATH.write_text(
        compile_section_pattern(name).sub(lambda _: text + "\n", page), encoding="utf-8"
    )


def parse_arguments() -> tuple[list[str], Settings]:
    """Return the sections to run and their settings, after checking that their tools exist."""
    parser = argparse.ArgumentParser(description=__doc__)
    add_option = parser.add_argument
    add_option(
        "--cmdstan", type=Path, default=os.environ.get("CMDSTAN"), help="CmdStan's directory"
    )
    add_option(
        "--hssm", type=shutil.which, metavar="PYTHON", help="a Python that has HSSM and nutpie"
    )
    default_sections = [name for name in SECTIONS if name != "gpu"]
    add_option(
        "--only", nargs="+", choices=SECTIONS, default=default_sections, help="the sections to run"
    )
    add_option(
        "--quick", action="store_true", help="try the code on tiny studies, and write nothing"
    )
    options = parser.parse_args()
    has_stan = options.cmdstan is not None and (options.cmdstan / "makefile").exists()
    if {"gradient", "paper", "stan"} & set(options.only) and not has_stan:
        parser.error("give CmdStan's directory as --cmdstan, or in the variable CMDSTAN")
    if "hssm" in options.only and options.hssm is None:
        parser.error("give the Python of an environment with HSSM and nutpie as --hssm")
    for name in options.only:
        if not compile_section_pattern(name).search(PAGE_PATH.read_text(encoding="utf-8")):
            parser.error(f"{PAGE_PATH} lacks the lines <!-- {name} --> and <!-- end {name} -->")
    return options.only, Settings(options.cmdstan, options.hssm, options.quick)


def main() -> None:
    """Run the sections, and write each as soon as it ends."""
    names, settings = parse_arguments()
    if settings.quick:
        print("A quick run: the studies are tiny, whatever the tables call them.\n")
    for name in names:
        text = "\n\n".join([*SECTIONS[name](settings), f"Measured on: {describe_processor()}."])
        print(text, end="\n\n", flush=True)
        if not settings.quick:
            write_section(name, text)


if __name__ == "__main__":
    main()
