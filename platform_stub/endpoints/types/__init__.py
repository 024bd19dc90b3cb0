"""The types of endpoint. A new one is a subclass of `Driver`, listed here."""

from platform_stub.endpoints.types.base import Driver
from platform_stub.endpoints.types.bedrock import BedrockDriver
from platform_stub.endpoints.types.database import DatabaseDriver
from platform_stub.endpoints.types.rest import RestDriver

TYPES: dict[str, type[Driver]] = {
    "Database": DatabaseDriver,
    "RESTful": RestDriver,
    "AmazonBedrock": BedrockDriver,
}
