"""Whether Tiller can vouch that a real model is behind a route. A model's name proves nothing."""

import os

from tiller.errors import UsageError
from tiller.host.host import Host
from tiller_providers.builtin.models.endpoint import DEVICE_APIS, Endpoint


def is_real(host: Host, route: str) -> bool:
    """Weights that Tiller runs itself, a vendor's own address, or a known agent on its login."""
    settings = host.settings.last_good
    try:
        offer = host.routes.catalog.find(route, "edit")[1]
    except UsageError:  # removed meanwhile
        return False
    if offer.route.provider == "builtin":
        model = settings.models[name := offer.route.model or ""]
        return model.api in DEVICE_APIS or Endpoint(name, model).is_official
    entry = settings.providers.get(offer.route.provider)
    is_custom = entry is not None and bool(entry.command or entry.env)
    is_redirected = any(name.endswith("_BASE_URL") for name in os.environ)
    return offer.billing == "subscription" and not (is_custom or is_redirected)
