"""Which attributes of an ARFF file are labels: by Mulan's XML file, or else by MEKA's -C."""

import os
import re
from contextlib import suppress
from pathlib import Path

from mljax.data import source
from mljax.data.columns import first_or_last
from mljax.data.errors import DataError, counted, listed, option
from mljax.data.options import Options

_PART = re.compile(r"(?i)[-_. ](train(ing)?|test(ing)?|val(id(ation)?)?|dev)[-_]?\d*$")
_MEKA_COUNT = re.compile(r"(?:^|[\s:])-[Cc]\s*(-?\d{1,9})")
_MOVES_COLUMNS = re.compile(r"weka\.filters\.unsupervised\.attribute\.(Reorder|Remove)\b")
_CURE = f"Set {option('labels')} to their names, 'first:N' or 'last:N', or give {option('xml')}."


def find(index: dict[str, int], relation: str, path: Path, options: Options) -> list[int]:
    xml = Path(options.xml) if options.xml is not None else _xml_beside(path)
    if xml is not None:
        # The XML wins, because converted files keep a -C that no longer holds.
        return _from_xml(xml, index, options.charset)
    if not (count := _MEKA_COUNT.search(relation)):
        raise DataError(
            "Which attributes are labels? There is no -C in @relation, and no "
            f"{_stems(path)[-1]}.xml beside the file. {_CURE}"
        )
    if _MOVES_COLUMNS.search(relation, count.end()):
        raise DataError(
            f"@relation says -C {count[1]}, but also that Weka has since moved or removed "
            f"attributes, so the labels may be elsewhere. {_CURE}"
        )
    return first_or_last(len(index), int(count[1]), "The -C in @relation")


def _stems(path: Path) -> list[str]:
    stem = source.unpacked_name(path).stem
    return [stem, _PART.sub("", stem)]


def _xml_beside(path: Path) -> Path | None:
    for stem in _stems(path):
        if os.path.isfile(exact := path.with_name(f"{stem}.xml")):
            return exact
        with suppress(OSError):  # a folder that cannot be listed
            for other in sorted(path.parent.iterdir()):
                if source.unpacked_name(other).name.lower() == f"{stem}.xml".lower():
                    return other
    return None


def _from_xml(xml: Path, index: dict[str, int], charset: str | None) -> list[int]:
    from defusedxml import DefusedXmlException
    from defusedxml.ElementTree import ParseError, fromstring

    try:
        # Decoded here, as editors change the encoding and leave the declaration.
        text = source.decode(source.read_bytes(xml), charset)
        root = fromstring(re.sub(r"\A\s*<\?xml[^>]*>", "", text))
    except DefusedXmlException:
        raise DataError(f"{xml} declares XML entities, which are refused as unsafe.") from None
    except (ParseError, DataError) as error:
        raise DataError(f"{xml} cannot be read as XML: {error}") from None
    names = [node.get("name") for node in root.iter() if node.tag.rpartition("}")[2] == "label"]
    if not names or None in names:
        raise DataError(f'{xml} must name the labels, each as <label name="...">.')
    names = [name if name in index else name.strip().strip("'\"") for name in names]
    if absent := [name for name in names if name not in index]:
        raise DataError(
            f"{xml} names {counted(len(absent), 'label')} that the ARFF file does not declare: "
            f"{listed(absent)}."
        )
    return sorted({index[name] for name in names})
