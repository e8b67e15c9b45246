"""`tasks`."""

from goalseg.cli.shared import OUTPUT, checked_origin, command, say_all
from goalseg.options import Option, TaskOptions


@command(TaskOptions, output=OUTPUT, show=Option("TASK", "Print what this task does, given its id or its name."))
def tasks(logs: list[str], options: TaskOptions, output: str | None, show: str | None) -> None:
    """List what the log's users do, such as each page or job, with how often it runs and what it costs.

    Example: goalseg tasks postgresql.log --top 10
    """
    from goalseg.grouping.table import read_goals
    from goalseg.logs import write_table
    from goalseg.reporting.task_lists import print_task, print_tasks

    origin = checked_origin(logs, options, tables=[output])
    goals = read_goals(logs, options)
    if show is not None:
        print_task(goals, show)
    elif not output:
        print_tasks(goals, options["top"])
    if output:
        write_table(goals.task_frame[: options["top"]], output, origin)
    say_all(goals.account())


COMMANDS = (tasks,)
