"""The `pydantic` adapter: any provider of Pydantic AI, through its model API and without its `Agent`."""

from kedi_lang.adapters.pydantic.adapter import PydanticAdapter

__all__ = ["PydanticAdapter"]
