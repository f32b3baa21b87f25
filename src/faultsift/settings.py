"""The base class of recipe sections and of the records in a model file."""

from pydantic import BaseModel, ConfigDict


class Settings(BaseModel):
    """A frozen record that validates its fields and rejects unknown keys."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        arbitrary_types_allowed=True,
        defer_build=True,
    )
