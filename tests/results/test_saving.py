"""Results, from a source's data to files in the spool."""

import gzip

from connector.model.attempts import Attempt
from connector.model.formats import Format
from connector.model.queries import Query
from connector.model.times import Instant
from connector.results.saving import save_result
from connector.results.spool import Spool
from connector.results.table import Raw


def test_a_raw_reply_goes_as_it_came(tmp_path):
    def save(form):
        attempt = Attempt("key", Query("q", format=form, file_name="{query}"), None, {}, "1", Instant.at(0))
        reply = Raw([b"<a>\xff", b"</a>"], "text/xml", ".xml")
        return save_result(reply, attempt, Spool(tmp_path), lambda rows, size: None).files[0]

    plain, packed = save(Format("raw")), save(Format("raw", "gzip", ".dat"))
    assert (plain.name, plain.content_type, plain.rows) == ("q_key.xml", "text/xml", None)
    assert (packed.name, packed.content_type) == ("q_key.dat.gz", "application/gzip")
    assert plain.content.inline == gzip.decompress(packed.content.inline) == b"<a>\xff</a>"
