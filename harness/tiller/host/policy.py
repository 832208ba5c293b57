"""The policy in force, its history, and proposals to change it."""

from tiller.record.policy.history import PolicyInForce
from tiller.settings.file import SettingsFile
from tiller.store.stores import Stores


class PolicyService:
    def __init__(self, settings: SettingsFile, stores: Stores) -> None:
        self.in_force = PolicyInForce(stores.receipts.database, settings)
