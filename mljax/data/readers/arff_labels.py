"""Which attributes of an ARFF file are labels: by Mulan's XML file, or else by MEKA's -C."""

import os
import re
from contextlib import suppress
from pathlib import Path

from mljax.data import source
from mljax.data.columns.lookup import first_or_last
from mljax.data.errors import DataError, counted, listed, notice, option
from mljax.data.options import Options

_PART = re.compile(r"(?i)[-_. ](train(ing)?|test(ing)?|val(id(ation)?)?|dev)[-_]?\d*$")
# Options follow a colon. After the name of a Java class, they are that class's own.
_MEKA_COUNT = re.compile(
    r":(?:(?![wm]eka\.)[^:])*?(?<![^\s:])-[Cc]\s*([+-]?\d{1,9}+)(?![-,]?\d|\.|[eE][-+]?\d)"
)
# With -A, NominalToBinary makes two columns of each label, and so counts as another filter.
_FILTER = re.compile(r"(?:weka|meka|mulan)\.filters\.([\w.]*\w(?:(?<=NominalToBinary)(?:-N)?-A)?)")
_KEEPS_COLUMNS = re.compile(
    r"(un)?supervised\.instance\.\w+|(All|Multi)Filter|(un)?supervised\.attribute\.("
    r"Normalize|Standardize|Center|(PKI)?Discretize|ReplaceMissing\w+|ReplaceWithMissingValue|"
    r"NumericTo(Nominal|Binary)|NominalTo(String|Binary)|StringToNominal|OrdinalToNumeric|"
    r"Numeric(Cleaner|Transform)|MathExpression|Rename\w+|Obfuscate|SortLabels|SwapValues|"
    r"AddValues|AddNoise|Merge\w+Values|ClassAssigner)"
)
_APPENDS_COLUMNS = re.compile(
    r"(un)?supervised\.attribute\.(StringToWordVector|Copy|Add(Expression|Cluster|Classification))"
)
_CURE = f"Set {option('labels')} to their names, 'first:N' or 'last:N', or give {option('xml')}."


def find(index: dict[str, int], relation: str, path: Path, options: Options) -> list[int]:
    # An XML file wins, because converted files keep a -C that no longer holds.
    xml = Path(options.xml) if options.xml is not None else _xml_beside(path, _stems(path))
    if xml is not None:
        return _from_xml(xml, index, options.charset)
    related = _from_related_xml(path, index, options.charset)
    try:
        counted_off = _from_relation(relation, len(index), path)
    except DataError:
        if not related:
            raise
        return related
    # A file that was derived from another may have other labels, so its own word counts.
    if not set(related) <= set(counted_off):
        notice(
            "Took the labels from the -C in @relation, though an XML file beside it names others. "
            f"Otherwise set {option('xml')}."
        )
    return counted_off


def _from_relation(relation: str, width: int, path: Path) -> list[int]:
    if not (found := _MEKA_COUNT.search(relation)):
        raise DataError(
            "Which attributes are labels? There is no -C in @relation, as in 'name: -C 6', and no "
            f"{_stems(path)[-1]}.xml beside the file. {_CURE}"
        )
    count = int(found[1])
    # Weka adds each filter that it runs to the relation's name.
    for name in _FILTER.findall(relation, found.end()):
        if not (_KEEPS_COLUMNS.fullmatch(name) or (count > 0 and _APPENDS_COLUMNS.fullmatch(name))):
            raise DataError(
                f"@relation says -C {count}, but also that the Weka filter "
                f"{name.rpartition('.')[2]} ran afterwards. That is ambiguous, as the labels may "
                f"be elsewhere now. {_CURE}"
            )
    return first_or_last(width, count, "The -C in @relation")


def _from_related_xml(path: Path, index: dict[str, int], charset: str | None) -> list[int]:
    """The labels in name.xml for name-anything.arff, if it names this file's attributes."""
    stem = _stems(path)[0]
    for cut in reversed(list(re.finditer(r"(?<=.)[-_. (]", stem))):
        if xml := _xml_beside(path, [stem[: cut.start()]]):
            with suppress(DataError):  # It belongs to another file.
                return _from_xml(xml, index, charset)
    return []


def _stems(path: Path) -> list[str]:
    stem = source.unpacked_name(path).stem
    return [stem, _PART.sub("", stem)]


def _xml_beside(path: Path, stems: list[str]) -> Path | None:
    for stem in stems:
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
