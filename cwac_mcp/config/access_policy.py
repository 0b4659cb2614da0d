"""`AccessPolicy`, which limits a caller's access to this machine's files and private network."""

from dataclasses import dataclass

from cwac_mcp.config.templates import list_built_in_templates
from cwac_mcp.model.errors import InvalidInputError


@dataclass(frozen=True, kw_only=True)
class AccessPolicy:
    remote: bool = False
    """Whether callers connect over HTTP, and so may be on other machines."""
    allow_private: bool = False
    """Whether remote callers may scan private and loopback addresses."""

    @property
    def private_sites(self) -> bool:
        return self.allow_private or not self.remote

    def validate_path_parameter(self, parameter: str, value: object) -> None:
        """Raise InvalidInputError if a remote caller gave a file path as the `value` of `parameter`."""
        if not self.remote or not isinstance(value, str):
            return
        if parameter == "template" and value in list_built_in_templates():
            return
        if parameter == "storage_state" and value.lstrip().startswith("{"):
            return
        alternatives = {"sites_file": "`urls`", "template": f"one of {', '.join(list_built_in_templates())}"}
        raise InvalidInputError(
            f"`{parameter}` names a file on the server, and a shared server reads none for its callers. "
            f"Give {alternatives.get(parameter, 'the content itself')} instead."
        )
