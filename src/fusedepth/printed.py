"""How results show in a notebook."""


class Printed:
    """A notebook shows such a result as it prints, and not as its fields."""

    def _repr_mimebundle_(self, **_: object) -> dict[str, str]:
        return {"text/plain": str(self)}
