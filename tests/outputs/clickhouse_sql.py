"""Run each argument as SQL in an embedded ClickHouse, and print the rows as sqlite3 would."""

import json
import sys

import chdb

for query in sys.argv[1:]:
    result = chdb.query(query, "JSONCompactStringsEachRow")  # type: ignore[no-untyped-call]
    for line in result.data().splitlines():
        print(*json.loads(line), sep="|")
