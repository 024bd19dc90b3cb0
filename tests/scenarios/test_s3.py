"""Delivery to S3."""

import boto3
from moto.server import ThreadedMotoServer

from tests.support.servers import free_port
from tests.support.site import COUNT_TO


def test_delivery_to_s3_in_parts(site, stub):
    server = ThreadedMotoServer("127.0.0.1", port := free_port(), verbose=False)
    server.start()
    try:
        url = f"http://127.0.0.1:{port}"
        s3 = boto3.client(
            "s3", "us-east-1", endpoint_url=url, aws_access_key_id="id", aws_secret_access_key="secret"
        )
        site.platform(
            file_handler_url="s3://drop/in",
            s3__endpoint_url=url,
            s3__access_key_id="id",
            s3__secret_access_key="secret",
        )
        site.env["AWS_PROFILE"] = "not-ours"
        site.query(
            "wide",
            COUNT_TO.replace("SELECT i FROM", "SELECT hex(zeroblob(500)) AS x FROM"),
            param__n="integer",
        )
        stub.request("wide", "n=20000")
        assert "FAIL  file handler: S3" in site.cli("check", expect=1)
        s3.create_bucket(Bucket="drop")
        site.cli("run", "--once")
        (listed,) = s3.list_objects_v2(Bucket="drop", Prefix="in/results/wide_1_")["Contents"]
        assert listed["ETag"].endswith('-3"')
        assert (
            s3.get_object(Bucket="drop", Key=listed["Key"])["Body"].read()
            == b"x\n" + (b"0" * 1000 + b"\n") * 20000
        )
        assert s3.list_objects_v2(Bucket="drop", Prefix="in/status/")["KeyCount"] == 2
    finally:
        server.stop()
