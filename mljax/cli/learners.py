"""`mljax learners`: what is built in."""

import inspect

from mljax import learners as registry
from mljax.cli import terminal


def learners() -> None:
    """List the learners, with their hyperparameters and defaults."""
    from mljax.learners.adapter import built_in

    for learner in built_in():
        mark = " *" if learner.name in registry.DEFAULT else ""
        summary = (inspect.getdoc(registry.get(learner.name)) or learner.title).split("\n\n")[0]
        parameters = inspect.signature(learner.fit).parameters
        settings = [
            f"{name}={_shown(parameters[name].default)}" for name in learner.hyperparameters
        ]
        terminal.paragraph(f"{learner.name}{mark}: {' '.join(summary.split())}", "    ")
        terminal.paragraph(f"    {'  '.join(settings) or 'No hyperparameters.'}", "    ")
        if learner.needs_tuning:
            print("    It needs tuning.")
    print()
    terminal.paragraph(
        "* Run by `mljax compare` unless --learners names others, or `all`. Set a hyperparameter "
        "with --grid KEY=VALUE. Python's help(mljax.NAME.fit) explains each, and what None chooses."
    )


def _shown(default: object) -> str:
    """As --grid takes it."""
    if isinstance(default, tuple):
        return f"[{','.join(map(_shown, default))}]"
    return (
        f"{default:g}" if isinstance(default, float) else getattr(default, "__name__", str(default))
    )
