"""Core data types, shared by all higher layers."""

from faultsift.data.fault_orders import FaultOrders, parse_orders
from faultsift.data.feature_table import FeatureTable, Floats, Indices
from faultsift.data.recording import Channel, Recording, Samples
from faultsift.data.speed import SpeedProfile

__all__ = [
    "Channel",
    "FaultOrders",
    "FeatureTable",
    "Floats",
    "Indices",
    "Recording",
    "Samples",
    "SpeedProfile",
    "parse_orders",
]
