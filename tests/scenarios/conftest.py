import pytest


@pytest.fixture
def platform(site, web):
    """Points the site at a scripted platform. Files are acknowledged unless `answer` handles them."""

    def serve(poll, upload=lambda call: call.reply(204)):
        server = web(lambda call: poll(call) if call.command == "GET" else upload(call), tls=True)
        site.platform(
            service_url=f"{server.url}/odata",
            file_handler_url=f"{server.url}/files",
            ca_certificate=server.ca_file,
        )
        return server

    return serve
