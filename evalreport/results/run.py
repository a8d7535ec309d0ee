"""Where a report was logged."""

from dataclasses import dataclass


@dataclass(frozen=True)
class RunName:
    """The tracker run and the model that a report was logged to."""

    id: str
    name: str
    step: int | None = None
    logged_at: float = 0
    """Unix time in seconds."""
    model: str | None = None
    """The name of the logged model."""
    registered_model: str | None = None
    """The registry entry that the report was loaded by, such as "churn@champion, version 3"."""
    report_name: str | None = None
    """The `name` that the report was logged under, unless that is the default."""

    @property
    def model_description(self) -> str | None:
        """The registry entry if there is one, else the logged model's name."""
        return self.registered_model or self.model
