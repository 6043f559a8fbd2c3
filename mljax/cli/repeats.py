"""A flag that is given twice adds up, or is refused. The parser alone would keep only the last."""

from collections import Counter
from typing import Any

from typer.core import TyperCommand, TyperOption


class Command(TyperCommand):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        given = Counter(self.make_parser(ctx).parse_args(list(args))[2])
        for flag, count in given.items():
            if count > 1 and isinstance(flag, TyperOption) and not (flag.multiple or flag.is_flag):
                ctx.fail(f"{flag.opts[0]} is given {count} times, but takes one value.")
        return super().parse_args(ctx, args)
