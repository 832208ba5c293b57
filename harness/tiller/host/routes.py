"""The routes that exist, and the user's choice of those that Auto may use."""

from collections.abc import Sequence

from tiller.decide.routes.catalog import Limits, RouteCatalog
from tiller.settings.file import SettingsFile
from tiller.store.stores import Stores
from tiller.turn.provider import RouteSource


class RouteService:
    def __init__(
        self, settings: SettingsFile, stores: Stores, sources: Sequence[RouteSource]
    ) -> None:
        self.catalog = RouteCatalog(sources, settings, Limits(stores.memos))
