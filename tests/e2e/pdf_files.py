"""PDF files for tests, and the parts that carry files."""

import zlib

from image_files import encoded


def pdf_file(*pages):
    """Each page is a line of text. The streams are compressed, so the file does not spell them."""
    kids = " ".join(f"{4 + 2 * i} 0 R" for i in range(len(pages)))
    objects = [
        b"<</Type/Catalog/Pages 2 0 R>>",
        f"<</Type/Pages/Kids[{kids}]/Count {len(pages)}>>".encode(),
        b"<</Type/Font/Subtype/Type1/BaseFont/Helvetica/Encoding/WinAnsiEncoding>>",
    ]
    for i, text in enumerate(pages):
        stream = zlib.compress(
            f"BT /F 12 Tf 72 720 Td <{text.encode('cp1252').hex()}> Tj ET".encode()
        )
        objects += [
            b"<</Type/Page/Parent 2 0 R/MediaBox[0 0 612 792]/Resources<</Font<</F 3 0 R>>>>"
            b"/Contents %d 0 R>>" % (5 + 2 * i),
            b"<</Length %d/Filter/FlateDecode>>\nstream\n%s\nendstream" % (len(stream), stream),
        ]
    body, table = b"%PDF-1.4\n", b"xref\n0 %d\n0000000000 65535 f \n" % (len(objects) + 1)
    for number, contents in enumerate(objects, 1):
        table += b"%010d 00000 n \n" % len(body)
        body += b"%d 0 obj\n%s\nendobj\n" % (number, contents)
    trailer = b"trailer\n<</Size %d/Root 1 0 R>>\nstartxref\n%d\n" % (len(objects) + 1, len(body))
    return body + table + trailer + b"%%EOF\n"


def document_block(contents):
    source = {"type": "base64", "media_type": "application/pdf", "data": encoded(contents)}
    return {"type": "document", "source": source}


def input_file(contents):
    return {"type": "input_file", "file_data": "data:application/pdf;base64," + encoded(contents)}


def file_part(contents):
    return {"type": "file", "file": {"file_data": input_file(contents)["file_data"]}}
