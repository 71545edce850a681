"""`belated learners`"""

import dataclasses

from belated.cli.terminal import print_table, write


def learners() -> None:
    """List the learners with their tasks and options."""
    from belated.learners.registry import LEARNERS

    for name, spec in LEARNERS.items():
        summary = (spec.__doc__ or "").strip().partition("\n")[0]
        write(f"{name}: {summary}\nTasks: {', '.join(spec.tasks)}\n\n")
        if options := dataclasses.fields(spec):
            rows = ([its.name, str(its.default), its.metadata["help"]] for its in options)
            print_table(["option", "default", "meaning"], rows, prose=True)
            write("\n")
    write("Choose one with --learner NAME, or --learner NAME:OPTION=VALUE,OPTION=VALUE.\n")
