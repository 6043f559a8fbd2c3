"""One document on each line, with its labels as fastText marks them, `__label__sport`, or none."""

import re
from array import array
from collections.abc import Iterator
from functools import partial
from itertools import islice

import numpy as np
from scipy.sparse import csr_array, hstack

from mljax.data import fields, limits, source
from mljax.data.columns.tags import named
from mljax.data.errors import DataError, counted, listed, notice, shown
from mljax.data.options import Options
from mljax.data.readers import blocks, roles
from mljax.data.table import Table

_PREFIX = "__label__"
# Only ASCII spaces divide fastText's words, so a no-break space is part of a label.
_LABEL = re.compile(rf"(?<!\S){_PREFIX}(\S*)\s*", re.ASCII)
_FIRST_RULE = re.compile(_LABEL.pattern)


def looks_like(text: str, *, may_be_table: bool) -> bool:
    marked = [bool(_LABEL.search(line)) for _, line in islice(source.filled_lines(text), 100)]
    # A table may have such words in its header, or in a column below it.
    return marked[0] and 2 * sum(marked) > len(marked) if may_be_table else any(marked)


def read_unlabelled(text: str, options: Options) -> Table:
    return read(text, options, has_labels=False)


def read_blocks(
    texts: blocks.Texts, options: Options, *, has_labels: bool = True
) -> Iterator[Table]:
    for block in blocks.recut(texts(), len):
        yield read(block.text, options, has_labels=has_labels, first_line=block.first_line)


read_unlabelled_blocks = partial(read_blocks, has_labels=False)


def read(text: str, options: Options, *, has_labels: bool = True, first_line: int = 1) -> Table:
    # Where predictions or labels must line up with the file, an empty line is a document too.
    every_line = options.is_for_prediction or options.labels_file is not None
    blank = 0 if every_line else text.count("\n") - source.count_lines(text, 0, r"[^\S\n]*+")
    limits.check_shape(text.count("\n") - blank + (not every_line or text[-1] != "\n"), 0)
    lines, codes, starts, entries = array("i"), array("d"), array("i", [0]), array("i")
    documents: dict[str, int] = {}
    tags: dict[str, int] = {}
    for number, found in enumerate(re.finditer(r"[^\n]*\n|[^\n]+", text), first_line):
        if not (line := fields.composed(found[0].strip())) and not every_line:
            continue
        if has_labels:
            marked, line = _labels_and_text(line, number, options)
            entries.extend(tags.setdefault(tag, len(tags)) for tag in marked)
        lines.append(number)
        starts.append(len(entries))
        codes.append(documents.setdefault(line, len(documents)))
    if tags and (bare := np.flatnonzero(np.diff(starts) == 0)).size:
        notice(f"No label is on {counted(len(bare), 'line')}, first line {lines[bare[0]]}.")
    y = csr_array((np.ones(len(entries)), entries, starts), (len(lines), len(tags)))
    names, y = _in_order(list(tags), y, options)
    name = roles.only_document(options) or "text"
    return Table(
        [name, *names],
        hstack([csr_array(np.asarray(codes)[:, None]), y], format="csr"),
        {0: tuple(documents)},
        untyped={0},
        documents=[name],
        own_labels=lambda: range(1, len(names) + 1),
        labels_fixed=True,
        namesakes={0: names.index(name) + 1} if name in names else {},
        lines=lines,
        reading={"lines": True},
    )


def _labels_and_text(line: str, number: int, options: Options) -> tuple[list[str], str]:
    label = _FIRST_RULE if options.has_first_rules else _LABEL
    tags = label.findall(line)
    for tag in tags:
        if not tag or _PREFIX in tag:
            raise DataError(
                f"line {number}: {shown(_PREFIX + tag)} is not one label. Write each as "
                f"{_PREFIX}name, with spaces between them."
            )
    if not options.has_first_rules:  # Published sets write "__label__a, __label__b".
        tags = [tag.rstrip(",").strip() or tag for tag in tags]
    return list(dict.fromkeys(tags)), label.sub("", line).strip()


def _in_order(tags: list[str], y: csr_array, options: Options) -> tuple[list[str], csr_array]:
    """The labels sorted as tags are, or else those of the model."""
    if not tags:
        return tags, y
    names = options.encoding["labels"] if options.encoding else named.in_order(tags)
    places = named.places_among(tags, names)
    if unseen := [tag for tag in tags if tag not in places]:
        notice(f"Ignored {counted(len(unseen), 'label')} not seen in training: {listed(unseen)}.")
    old = [k for k, tag in enumerate(tags) if tag in places]
    move = csr_array((np.ones(len(old)), (old, list(places.values()))), (len(tags), len(names)))
    return list(names), (y @ move).minimum(1)
