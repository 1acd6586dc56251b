"""The same three rows, saved in every way that people and programs save them."""

import gzip
import io

import pandas as pd

CLEAN = "id,score,label,time,city\n007,0.9,1,2026-01-13,Zürich\n8,0.25,0,2026-01-14,北京\n9,1e-12,,2026-01-15,\n"
FRAME = pd.read_csv(io.StringIO(CLEAN), dtype={"id": str}, parse_dates=["time"])
HEADER, *BODY = CLEAN.splitlines()


def saved(write, **options):
    file = io.BytesIO()
    write(file, **options)
    return file.getvalue()


FILES = {
    "clean": CLEAN,
    "no last line feed": CLEAN.strip(),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "cr cr lf": CLEAN.replace("\n", "\r\r\n"),
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", " | "),
    "german excel": CLEAN.replace(",", ";").replace(".", ","),
    "sep line": "sep=;\n" + CLEAN.replace(",", ";"),
    "byte order mark": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "titles": 'Score\n"Model 3, daily",,,,\nlabel,fraud\n\n' + CLEAN,
    "empty rows": "\n".join([HEADER, "", BODY[0], ",,,,", BODY[1], " , , , , ", "  ", BODY[2], ",,,,", ""]),
    "short rows": "\n".join([HEADER, *(row.rstrip(",") for row in BODY), ""]),
    "trailing separators": "\n".join([HEADER, *(row + "," for row in BODY), ""]),
    "client footer": CLEAN + "(3 rows)\n",
    "numpy header": "# " + CLEAN,
    "spaced quotes": "\n".join(", ".join(f'"{cell}"' for cell in row.split(",")) for row in [HEADER, *BODY]),
    "quoted newlines": "\n".join([HEADER + ',"a\nb"', *(row + ',"x\n""y"",\nz"' for row in BODY)]),
    "stray quote": "\n".join([HEADER + ",size", *(row + ',5" disk' for row in BODY), ""]),
    "r row names": "\n".join([HEADER, *(f'"{n}",{row}' for n, row in zip((4, 2, 9), BODY, strict=True)), ""]),
    "r table": '"id" "score" "label" "time" "city"\n"1" "007" 0.9 1 2026-01-13 "Zürich"\n'
    '"2" "8" 0.25 0 2026-01-14 "北京"\n"3" "9" 1e-12 NA 2026-01-15 ""\n',
    "pandas": FRAME.to_csv(),
    "gzip": gzip.compress(CLEAN.encode()),
    "json lines": FRAME.to_json(orient="records", lines=True, date_format="iso", double_precision=15),
    "json array": FRAME.to_json(orient="records", indent=2, date_format="iso", double_precision=15),
    "a column twice": FRAME[[*FRAME, "score"]].to_csv(index=False),
    "parquet": saved(FRAME.to_parquet),
    "packed parquet": gzip.compress(saved(FRAME.to_parquet)),
    "xlsx": saved(FRAME.to_excel, startrow=2, startcol=1, engine="openpyxl"),
}
