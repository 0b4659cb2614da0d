"""`Secret`, a string field that only `dump_with_secrets` serializes in plain text."""

from typing import Annotated

from pydantic import BaseModel, BeforeValidator, PlainSerializer, SecretStr, SerializationInfo


def _serialize_secret(secret: SecretStr, info: SerializationInfo) -> str:
    return secret.get_secret_value() if info.context == "with secrets" else str(secret)


# A PIN or an id is often sent as a JSON number.
Secret = Annotated[
    SecretStr,
    BeforeValidator(lambda value: str(value) if type(value) is int else value),
    PlainSerializer(_serialize_secret),
]


def dump_with_secrets(model: BaseModel) -> str:
    """Serialize `model` to JSON with each `Secret` in plain text. The result is for a pipe, never a file."""
    return model.model_dump_json(context="with secrets")
