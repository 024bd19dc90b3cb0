"""The real 60-second deadline. The file's name sorts it first, so that the wait overlaps other tests."""

from contextlib import ExitStack, closing

from tests.support.servers import eventually
from tests.support.site import Site
from tests.support.web import issue


def test_polls_end_at_their_deadline_and_resume(tmp_path, web):
    def agent_facing(name, start):
        def answer(call):
            polls = [seen for seen in server.calls if "Accepted" not in seen.path]
            is_sweep = "Accepted" in call.path
            if is_sweep or len(polls) > 1:
                return {"value": []}
            call.wfile.write(start)
            while not server.closing.wait(1):
                call.wfile.write(b" " if start else b"")
            return None

        server, site = web(answer, tls=True), Site(tmp_path / name)
        issue("client").save(site.folder, "client")
        site.platform(service_url=server.url, ca_certificate=server.ca_file, poll_interval="5s")
        sites.enter_context(closing(site)).start()
        return site

    with ExitStack() as sites:
        silent = agent_facing("silent", b"")
        dripping = agent_facing("dripping", b"HTTP/1.1 200 OK\r\nContent-Length: 9999\r\n\r\n")
        eventually(lambda: "late" in silent.problems(), seconds=55)
        assert "late" in silent.cli("status", expect=1)
        silent.logged("Polling failed", seconds=60)
        for site in (silent, dripping):
            site.logged("Polling works again")
            assert "didn't answer in time" in site.log
            eventually(lambda: site.status()["healthy"])  # noqa: B023
