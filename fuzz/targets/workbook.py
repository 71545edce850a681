"""A sheet's XML, zipped afresh so that no checksum stops it."""

import io
import zipfile

from fuzz.tables import pick, read

_RELATIONS = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
_PARTS = {
    "xl/worksheets/1.xml": (
        '<worksheet><dimension ref="A1:B3"/><sheetData>'
        '<row r="1"><c r="A1" t="str"><v>a</v></c><c r="B1" t="str"><v>b</v></c></row>'
        '<row r="2"><c r="A2"><v>1.5</v></c><c r="B2" t="b"><v>1</v></c></row>'
        '<row r="3"><c r="B3" t="e"><v>#N/A</v></c></row>'
        '</sheetData><mergeCells><mergeCell ref="A2:A3"/></mergeCells></worksheet>'
    ),
    "xl/workbook.xml": (
        f'<?xml version="1.0" encoding="UTF-8"?><workbook xmlns:r="{_RELATIONS}"><sheets>'
        '<sheet name="one" sheetId="1" r:id="1"/></sheets></workbook>'
    ),
    "xl/_rels/workbook.xml.rels": (
        f'<Relationships><Relationship Id="1" Type="{_RELATIONS}/worksheet" '
        'Target="worksheets/1.xml"/></Relationships>'
    ),
    "_rels/.rels": (
        f'<Relationships><Relationship Id="1" Type="{_RELATIONS}/officeDocument" '
        'Target="xl/workbook.xml"/></Relationships>'
    ),
}
SEEDS = [bytes([at]) + text.encode() for at, text in enumerate(_PARTS.values())]
SEEDS += [SEEDS[0].replace(b'r="B3"', b'r="XFD1048576"'), SEEDS[1].replace(b"UTF-8", b"UTF-9")]
WORDS = [b"XFD", b"1048576", b' t="d"', b' state="hidden"', b'<mergeCell ref="A9:B1"/>', b"<c/>"]


def check(data: bytes) -> None:
    name, content = pick(list(_PARTS), data)
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        for part, text in (_PARTS | {name: content}).items():
            archive.writestr(part, text)
    read(file.getvalue())
