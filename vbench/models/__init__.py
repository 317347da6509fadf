"""The networks. Each takes frames and returns plain numbers; `catalog` names them without importing torch."""
