"""Amazon Bedrock: a prompt in, an answer out."""

import re
from collections.abc import Mapping
from contextlib import closing
from pathlib import Path
from typing import Any

from connector.net.urls import web_url
from connector.results.csv_format import csv_lines
from connector.support.extras import needing
from connector.support.secrets import remember
from platform_stub.endpoints.action import Action
from platform_stub.endpoints.types.base import Driver, Setting, Values, Write
from platform_stub.errors import Invalid, SourceFailed, about
from platform_stub.wording import in_words

# Other braces stay as they are, since prompts often show JSON.
_PLACEHOLDER = re.compile(r"\{([A-Za-z_]\w*)\}")


class BedrockDriver(Driver):
    runs = "prompt"
    settings = (
        Setting("url", "Runtime URL", "Like https://bedrock-runtime.eu-west-2.amazonaws.com."),
        Setting("control_url", "Control URL", "For tests and listing models. By default, follows the URL."),
        Setting("region", "Region"),
        Setting("access_key_id", "Access key ID"),
        Setting("secret_access_key", "Secret access key", secret=True),
        Setting("session_token", "Session token", "Only for temporary keys.", secret=True),
        Setting("model", "Model", "Needed to run a prompt. The picklist shows what there is."),
    )

    def __init__(self, connection: Mapping[str, str], folder: Path) -> None:
        super().__init__(connection, folder)
        for key in ("url", "region", "access_key_id", "secret_access_key"):
            if key not in connection:
                raise Invalid("it is required", key)
        for key in connection.keys() & {"url", "control_url"}:
            with about(key):
                web_url("https", "http")(connection[key])
                if "?" in connection[key]:
                    raise Invalid("it takes no query string")
        for key in ("secret_access_key", "session_token"):
            remember(connection.get(key, ""))

    def prepare(self, action: Action) -> None:
        if "model" not in self.connection:
            raise Invalid("set a model in the endpoint's connection first")
        for name in _PLACEHOLDER.findall(action.text):
            if name not in action.types:
                raise Invalid(f"{{{name}}} is not a declared parameter")

    def test(self) -> None:
        self.picklist()

    def picklist(self) -> dict[str, str]:
        default_url = self.connection["url"].replace("bedrock-runtime", "bedrock")
        url = self.connection.get("control_url", default_url)
        reply = self._call("bedrock", url, "list_foundation_models")
        if "modelSummaries" not in reply:
            raise SourceFailed("The reply is not Bedrock's list of models. Check the endpoint's url.")
        return dict.fromkeys(sorted(model["modelId"] for model in reply["modelSummaries"]), "")

    def read(self, action: Action, values: Values, write: Write) -> int:
        self.prepare(action)
        model = self.connection["model"]
        prompt = _PLACEHOLDER.sub(lambda name: in_words(values[name[1]]), action.text)
        messages = [{"role": "user", "content": [{"text": prompt}]}]
        reply = self._call(
            "bedrock-runtime", self.connection["url"], "converse", modelId=model, messages=messages
        )
        if "message" not in reply.get("output", ()):
            raise SourceFailed("Bedrock's reply holds no message. Check the endpoint's url.")
        answer = "".join(block.get("text", "") for block in reply["output"]["message"]["content"])
        write(csv_lines([["model", "answer", "stop_reason"], [model, answer, reply.get("stopReason")]]))
        return 1

    def _call(self, service: str, url: str, operation: str, **arguments: Any) -> Any:
        with needing("bedrock"):
            import boto3
            from botocore.config import Config
            from botocore.exceptions import BotoCoreError, ClientError

        # Keys, URL and mode are all explicit, so that boto3 never asks a metadata address for them.
        config = Config(defaults_mode="standard", proxies={}, read_timeout=300, retries={"max_attempts": 1})
        try:
            session = boto3.Session(
                aws_access_key_id=self.connection["access_key_id"],
                aws_secret_access_key=self.connection["secret_access_key"],
                aws_session_token=self.connection.get("session_token"),
                region_name=self.connection["region"],
            )
            with closing(session.client(service, endpoint_url=url, config=config)) as client:
                return getattr(client, operation)(**arguments)
        except (BotoCoreError, ClientError) as error:
            raise SourceFailed(f"Bedrock: {error}") from None
