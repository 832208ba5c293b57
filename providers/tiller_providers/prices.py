"""What tokens cost at a vendor's list prices."""

import re
from functools import lru_cache

_SAMPLE = 1000  # tokens: too few for the dearer tier of long requests, which a turn's sum would hit


def estimate(model: str | None, given: int, made: int, cached: int) -> float | None:
    """In dollars, or None for a model with no known price. `given` includes `cached`."""
    if not model or not (rates := _rates(model)):
        return None
    cached = min(cached, given)
    return round(rates[0] * (given - cached) + rates[1] * made + rates[2] * cached, 9)


@lru_cache(maxsize=64)
def _rates(model: str) -> tuple[float, ...] | None:
    from genai_prices import Usage, calc_price

    name = re.split(r"[\[(]", model.rpartition("/")[2])[0]  # as in `vendor/name` and `name[1m]`
    samples = (
        Usage(input_tokens=_SAMPLE),
        Usage(output_tokens=_SAMPLE),
        Usage(input_tokens=_SAMPLE, cache_read_tokens=_SAMPLE),
    )
    for provider in (None, "openrouter"):
        try:
            prices = [calc_price(each, name, provider_id=provider) for each in samples]
        except LookupError:
            continue
        return tuple(float(price.total_price) / _SAMPLE for price in prices)
    return None
