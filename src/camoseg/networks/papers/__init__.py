"""The networks and adapters of ST-SAM and FCL-COD."""
